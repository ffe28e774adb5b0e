"""Checks that types and shapes agree at both ends of every tensor in an ensemble."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from tritonpipe.contract.values import quoted
from tritonpipe.repository.check.ensemble_steps import Models
from tritonpipe.repository.check.model import CheckedModel
from tritonpipe.repository.check.problem import Finding, Route
from tritonpipe.repository.check.shapes import shapes_match
from tritonpipe.repository.check.wiring import step_route
from tritonpipe.repository.dataflow import Flow
from tritonpipe.repository.protobuf import pb


@dataclass(frozen=True)
class End:
    """One declaration of a tensor."""

    label: str
    route: Route
    data_type: int
    dims: list[int]
    batch: int | None
    writes: bool
    outer: bool
    """Whether it is an input or output of the ensemble itself, not of a step."""

    @property
    def shape(self) -> list[int]:
        return [-1, *self.dims] if self.batch else self.dims

    def __str__(self) -> str:
        return f"{self.label} has dims {self.dims}" + (" and a batch" if self.batch else "")


def check_tensor_types(ensemble: CheckedModel, models: Models) -> Iterator[Finding]:
    for tensor, ends in _ends(ensemble, models).items():
        # Compare all pairs. Triton compares each with the first only, so [-1], [3], [4] passes.
        for count, end in enumerate(ends):
            for compare in (_types, _shapes):
                faults = (compare(ensemble, earlier, end) for earlier in ends[:count])
                if fault := next(filter(None, faults), None):
                    yield Finding(end.route, f"tensor {quoted(tensor)}: {fault[0]}", fault[1])


def _ends(ensemble: CheckedModel, models: Models) -> dict[str, list[End]]:
    """The declarations of each tensor, with its writer's first."""
    ends: dict[str, list[End]] = {}
    for side in ("output", "input"):
        for index, step in enumerate(Flow(ensemble.config).steps):
            tensors, member = getattr(step, f"{side}_map"), models.get(step.model_name)
            for entry in getattr(member.config, side) if member else ():
                if member and entry.name in tensors:
                    label = f"{side} {quoted(entry.name)} of {quoted(member.name)}"
                    at, writes = step_route(index, f"{side}_map", entry.name), side == "output"
                    end = End(
                        label, at, entry.data_type, [*entry.dims], member.batch, writes, False
                    )
                    ends.setdefault(tensors[entry.name], []).append(end)
    for index, entry in enumerate(ensemble.config.input):
        ends.setdefault(entry.name, []).insert(0, _outer(ensemble, "input", index, entry))
    for index, entry in enumerate(ensemble.config.output):
        ends.setdefault(entry.name, []).append(_outer(ensemble, "output", index, entry))
    return ends


def _outer(ensemble: CheckedModel, side: str, index: int, entry: Any) -> End:
    dims = list(entry.reshape.shape if entry.HasField("reshape") else entry.dims)
    label, writes = f"the ensemble's {side}", side == "input"
    return End(label, (side, index), entry.data_type, dims, ensemble.batch, writes, True)


def _types(ensemble: CheckedModel, first: End, second: End) -> tuple[str, str] | None:
    codes = (first.data_type, second.data_type)
    # A reader that differs from the writer has its own finding.
    if codes[0] == codes[1] or not first.writes or not {*codes} <= {*pb.DataType.values()[1:]}:
        return None
    ours, theirs = map(pb.DataType.Name, codes)
    return f"{first.label} is {ours}, but {second.label} is {theirs}", "give both one data_type"


def _shapes(ensemble: CheckedModel, first: End, second: End) -> tuple[str, str] | None:
    if any(not end.dims and not end.outer for end in (first, second)):
        return None
    cause, most = f"{first}, but {second}", ensemble.config.max_batch_size
    if None in (first.batch, second.batch):
        forms = [(first.dims, second.dims)]
        forms += [([-1, *first.dims], second.dims)] if first.batch != 0 else []
        forms += [(first.dims, [-1, *second.dims])] if second.batch != 0 else []
        match = any(shapes_match(*pair) for pair in forms)
        return None if match else (cause, "give both the same dims")
    if not shapes_match(first.shape, second.shape) and not shapes_match(first.dims, second.dims):
        shorter, longer = sorted((first, second), key=lambda end: len(end.shape))
        if longer.batch and shapes_match(longer.dims[1:], shorter.dims):
            return cause, "with max_batch_size above 0, dims leave out the batch dimension"
        return cause, "give both the same dims, or -1 for a size that varies"
    if not first.writes or bool(first.batch) == bool(second.batch):
        return None
    if second.batch and shapes_match(first.shape, second.shape) and first.dims[0] > second.batch:
        return f"{cause} of at most {second.batch}", "raise its max_batch_size"
    # Triton strips a batch of one for a model that does not batch, and fails on any larger one.
    takes_any = shapes_match(first.shape, second.shape) and second.dims[0] == -1
    if first.batch and most > 1 and not takes_any and not second.outer:
        whole = [-1, *first.dims]
        fix = f"give that model a max_batch_size or dims {whole}, or set max_batch_size: 1 here"
        return f"{cause} and no batch, so only one batch size can work", fix
    return None
