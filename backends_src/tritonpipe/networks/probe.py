"""Runs an exported network on a photo and prints its signature; `models.signature` is the caller.

Usage: python -m tritonpipe.networks.probe KIND PATH given|usual HEIGHT,WIDTH...

Sizes that are `given` are the user's. The `usual` ones yield to the size in the file's metadata.
"""

import sys
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

import torch
from torch import Tensor

from tritonpipe.errors import ModelError, TritonpipeError
from tritonpipe.models.layouts import Output
from tritonpipe.models.signature import SIGNATURE, Signature, TrialRun
from tritonpipe.models.sources import Kind, ModelSource
from tritonpipe.models.ultralytics import Export, class_names, read_export
from tritonpipe.networks.canvas import resize
from tritonpipe.networks.engines.cuda_graphs import Outputs
from tritonpipe.networks.exported_models import Program, open_program
from tritonpipe.vision.framing import Size
from tritonpipe.vision.sample import sample_picture

_COLOUR, _GREY = 3, 1


@dataclass(frozen=True)
class Feed:
    """One way to give pictures to a program."""

    program: Program
    channels: int
    channels_last: bool

    @property
    def fixed_size(self) -> Size | None:
        shape = self.program.shape
        height, width = shape[1:3] if self.channels_last else shape[2:]
        return Size(height, width) if height and width else None

    def __call__(self, batch: int, size: Size) -> Outputs:
        """Run on a batch whose last picture is the sample photo. The others are upside down."""
        photo = resize(torch.from_numpy(sample_picture().pixels), size, antialias=False)
        photo = photo.permute(2, 0, 1)[: self.channels].float()
        pixels = torch.stack([photo.flip(1)] * (batch - 1) + [photo])
        as_bytes = self.program.dtype == torch.uint8
        return self.program(pixels if as_bytes else pixels / 255, self.channels_last)


@torch.inference_mode()
def probe(program: Program, sizes: list[Size], *, given: bool = False) -> Signature:
    export = read_export(program.metadata)
    sizes = [export.size] if export.size and not given else sizes
    # A trace may run only at the batch size of its export.
    batch = program.shape[0] or export.batch or 1
    failure: Exception | None = None
    for feed in _feeds(program, export):
        candidates = [feed.fixed_size] if feed.fixed_size else sizes
        runs: dict[Size, Outputs] = {}
        for size in candidates:
            try:
                runs[size] = feed(batch, size)
            except Exception as error:
                failure = failure or error
        if runs:
            return _signature(feed, export, batch, runs)
    export.require_detection()
    cause = str(failure).strip().splitlines()[-1]
    tried = " or ".join(map(str, candidates))
    raise ModelError(f"it does not run on {tried} pictures (is input_size right?): {cause}")


def _feeds(program: Program, export: Export) -> list[Feed]:
    """The ways that the file allows, the likeliest first."""
    first, last = program.shape[1], program.shape[3]
    if export.channels and last != export.channels:
        first = export.channels
    ways = [(_COLOUR, False), (_COLOUR, True), (_GREY, False), (_GREY, True)]
    stated = [(count, at_end) for count, at_end in ways if count == (last if at_end else first)]
    unstated = [(count, at_end) for count, at_end in ways if (last if at_end else first) is None]
    # Beside a free height and width, the one fixed side can only be the channels.
    fixed = [side for side in (first, program.shape[2], last) if side]
    if not stated and (len(fixed) in (1, 3) or export.channels):
        raise ModelError(
            f"it takes pictures with {export.channels or min(fixed)} channels; only colour (3) "
            "and grey (1) are served"
        )
    return [Feed(program, *way) for way in stated[:1] or unstated or ways]


def _signature(feed: Feed, export: Export, batch: int, runs: dict[Size, Outputs]) -> Signature:
    program, (size, first) = feed.program, next(iter(runs.items()))
    if not first:
        raise ModelError("it returns no tensors")
    unbatched = tuple(name for name, value in first.items() if value.shape[:1] != (batch,))
    trials = tuple(
        TrialRun(tried, tuple(_output(n, v if n in unbatched else v[-1]) for n, v in run.items()))
        for tried, run in runs.items()
    )

    # Ultralytics' NMS loops over the batch, and the export unrolls that loop: pictures past its
    # batch size get no boxes, and no error.
    unrolled = export.nms or any(map(_has_padding_rows, first.values()))
    # A trace takes any input without complaint, so only trying tells what is baked into it.
    any_size = batches = False
    with suppress(Exception):
        wider = Size(size.height, size.width + 64)
        any_size = not feed.fixed_size and bool(feed(batch, wider))
    with suppress(Exception):
        if program.shape[0] is None and not (unrolled and batch == 1):
            batches = _agree(feed(batch if unrolled else 2, size), feed(1, size), unbatched)
    return Signature(
        trials,
        any_size,
        feed.channels_last,
        program.dtype == torch.uint8,
        None if batches else batch,
        batch if unrolled else program.max_batch,
        unbatched,
        class_names(program.metadata),
        feed.channels,
        export,
    )


def _output(name: str, value: Tensor) -> Output:
    """`value` has no batch dimension."""
    value = value.double().nan_to_num(0, 0, 0)
    output = Output(name, tuple(value.shape), whole=bool((value % 1 == 0).all()))
    if value.ndim != 2 or not value.numel():
        return output
    return replace(
        output,
        row_peak=float(value[:, :4].max()),
        column_peak=float(value[:4].max()),
        ends_whole=bool((value[:, -1] % 1 == 0).all()),
        positive_sizes=bool((value[:, 2:4] > 0).all()),
        probabilities=bool(value.min() >= 0 and 0 < value.max() <= 1),
    )


def _has_padding_rows(value: Tensor) -> bool:
    """Whether it looks like the result of an NMS: rows of six values, filled up with zeros."""
    return value.ndim == 3 and value.shape[2] == 6 and not value[-1, -1:].any()


def _agree(together: Outputs, alone: Outputs, unbatched: tuple[str, ...]) -> bool:
    """Whether the last picture of a batch gets the answer that it gets alone."""
    pairs = [(v if n in unbatched else v[-1:], alone[n]) for n, v in together.items()]
    return all(
        a.shape == b.shape and torch.allclose(a.float(), b.float(), 1e-2, 1e-2) for a, b in pairs
    )


def main(kind: str, path: str, origin: str, *sides: str) -> None:
    sizes = [Size(*map(int, pair.split(","))) for pair in sides]
    try:
        program = open_program(ModelSource(cast(Kind, kind), Path(path)), torch.device("cpu"))
        signature = probe(program, sizes, given=origin == "given")
    except TritonpipeError as error:
        sys.exit(str(error))
    print(SIGNATURE.dump_json(signature).decode())


if __name__ == "__main__":
    main(*sys.argv[1:])
