"""Checks each input and output by itself: name, type, dims and reshape."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

from tritonpipe.contract.values import quoted
from tritonpipe.repository.check.model import CheckedModel
from tritonpipe.repository.check.problem import Finding, Route
from tritonpipe.repository.protobuf import pb

_SIZES = "use positive sizes, or -1 for any"


def shapes_match(ours: Sequence[int], theirs: Sequence[int]) -> bool:
    """Whether some tensor can have both shapes, where -1 matches any size."""
    same_rank = len(ours) == len(theirs)
    return same_rank and all(a == b or -1 in (a, b) for a, b in zip(ours, theirs, strict=True))


def check_tensors(model: CheckedModel) -> Iterator[Finding]:
    for side in ("input", "output"):
        entries, seen = getattr(model.config, side), set()
        if not entries and not model.completed:
            yield Finding((side,), f"there is no {side}", "declare one", "warning")
        for index, entry in enumerate(entries):
            at, label = (side, index), f"{side} {quoted(entry.name)}"
            if not entry.name:
                yield Finding((*at, "name"), f"an {side} has no name", "add one")
            elif entry.name in seen:
                # No request can give one input twice.
                cause, fix = f"{label} is declared twice", "remove or rename one"
                yield Finding(at, cause, fix, "error" if side == "input" else "warning")
            seen.add(entry.name)
            yield from _tensor(model, entry, at, label)


def _tensor(model: CheckedModel, entry: Any, at: Route, label: str) -> Iterator[Finding]:
    dims = list(entry.dims)
    if entry.data_type not in pb.DataType.values()[1:] and not model.completed:
        yield Finding((*at, "data_type"), f"{label} has no data_type", "add one, such as TYPE_FP32")
    if not dims and not model.completed:
        yield Finding((*at, "dims"), f"{label} has no dims", "add them; one value is dims: [1]")
    if not _valid(dims):
        yield Finding((*at, "dims"), f"{label} has dims {dims}", _SIZES)
    elif dims and entry.HasField("reshape"):
        yield from _reshape(model, dims, list(entry.reshape.shape), (*at, "reshape"), label)
    if hasattr(entry, "format") and entry.format and len(dims) not in (0, 3):
        cause = f"{label} has an image format, but dims {dims}"
        yield Finding((*at, "format"), cause, "give three dims, or remove the format")
    for flag in ("is_shape_tensor", "is_non_linear_format_io"):
        if getattr(entry, flag) and model.backend != "tensorrt":
            yield Finding((*at, flag), f"{flag} is for TensorRT models only", "remove it")
    if (batch := model.config.max_batch_size) > 0 and _starts_with_batch(dims, batch):
        cause = f"{label} has dims {dims}, so with max_batch_size it is {[-1, *dims]}"
        fix = "if the first is the batch dimension, leave it out"
        yield Finding((*at, "dims"), cause, fix, "warning")


def _starts_with_batch(dims: list[int], batch: int) -> bool:
    """Whether dims are a whole NCHW or NHWC batch of pictures.

    In any other shape, a first size that equals max_batch_size may well count channels.
    """
    return len(dims) == 4 and 3 in (dims[1], dims[3]) and dims[0] in (-1, 1, batch)


def _reshape(
    model: CheckedModel, dims: list[int], shape: list[int], at: Route, label: str
) -> Iterator[Finding]:
    if not _valid(shape):
        yield Finding(at, f"{label} has the reshape {shape}", _SIZES)
    elif not shape and model.batch == 0:
        cause = f"{label} is reshaped to a scalar, which only a batching model can have"
        yield Finding(at, cause, "remove the reshape, or set max_batch_size")
    elif _counts(dims) != _counts(shape):
        fix = "keep the number of values, and each -1 at its place among them"
        yield Finding(at, f"{label} can't reshape {dims} to {shape}", fix)


def _valid(dims: list[int]) -> bool:
    return all(size == -1 or size > 0 for size in dims)


def _counts(dims: list[int]) -> list[int]:
    """The number of values before, between and after the sizes that vary."""
    cuts = [-1, *(index for index, size in enumerate(dims) if size == -1), len(dims)]
    return [math.prod(dims[start + 1 : end]) for start, end in pairwise(cuts)]
