"""What a stage is, and how a batch of requests goes through one with each standing alone."""

import math
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Generic, TypeVar

from tritonpipe.contract.devices import DeviceRequest
from tritonpipe.contract.metrics import NetworkLabels
from tritonpipe.contract.settled import Settled
from tritonpipe.contract.tensors import FRAMING, Array, Tensor, numpy_type
from tritonpipe.errors import ModelError, TritonpipeError
from tritonpipe.machine import cores
from tritonpipe.models.sources import models_root

Reply = dict[str, Array]
Job = TypeVar("Job")


@dataclass(frozen=True)
class Context:
    """What a stage is told when it loads."""

    folder: Path
    """The model's folder in the repository."""
    parameters: Mapping[str, str]
    inputs: tuple[Tensor, ...] = ()
    outputs: tuple[Tensor, ...] = ()
    device: DeviceRequest = field(default_factory=DeviceRequest)
    instances: int = 1
    root: Path | None = None
    """Where local models are named from, if not from the folder that holds the repository."""

    @property
    def models_root(self) -> Path:
        return models_root(default=self.root or self.folder.absolute().parent.parent)

    @property
    def threads(self) -> int:
        return max(1, cores() // self.instances)


class Deferred(TritonpipeError):
    """A request is heavy, and is to be answered again from the start, in the background."""


@dataclass(frozen=True)
class Request:
    inputs: Mapping[str, Array]
    """By name, each with the request's items along its first dimension."""
    parameters: Mapping[str, object] = field(default_factory=dict)
    outputs: Collection[str] | None = None
    """The names that it asks for; None for all."""
    may_defer: bool = False
    """Whether other requests wait for this one, and it can be moved out of their way."""
    timeout: float = math.inf
    """The seconds that it may wait at this stage."""

    @property
    def items(self) -> int:
        return max(map(len, self.inputs.values()), default=0)

    def defer_if(self, heavy: bool) -> None:
        """Call it from `prepare`, before work that could take over about half a second.

        A stage that calls it must be able to work on two threads at once.
        """
        if heavy and self.may_defer:
            raise Deferred

    def asks_for(self, tensor: Tensor) -> bool:
        if tensor == FRAMING:
            # Triton lists every output for a request that names none. Such a caller may pass the
            # whole reply on to the detector, so this output comes only when it is asked for alone.
            return list(self.outputs or ()) == [FRAMING.name]
        return self.outputs is None or tensor.name in self.outputs

    def __getitem__(self, tensor: Tensor) -> Array:
        return self.inputs[tensor.name]

    def __contains__(self, tensor: Tensor) -> bool:
        return tensor.name in self.inputs


class Stage(ABC, Generic[Job]):
    """A stage that works on many requests at once."""

    batches_requests = True
    runs_users_code = False
    network: NetworkLabels | None = None
    """Set by a stage that has loaded one."""
    settled = Settled()

    @abstractmethod
    def __init__(self, context: Context) -> None:
        """Load and warm up. Triton reports the model ready when this returns."""

    @abstractmethod
    def prepare(self, request: Request) -> Job:
        """Check and unpack one request."""

    @abstractmethod
    def run(self, jobs: Sequence[Job]) -> list[Reply]:
        """One reply for each job."""


class SimpleStage(Stage[Reply]):
    """A stage that gains nothing from seeing requests together."""

    batches_requests = False

    @abstractmethod
    def answer(self, request: Request) -> Reply: ...

    def prepare(self, request: Request) -> Reply:
        return self.answer(request)

    def run(self, jobs: Sequence[Reply]) -> list[Reply]:
        return list(jobs)


def execute(
    stage: Stage[Job], requests: Sequence[Request], outputs: Sequence[Tensor]
) -> list[Reply | TritonpipeError]:
    """Each request's `outputs`, or the error that is its own."""
    results: dict[int, Reply | TritonpipeError] = {}
    jobs: dict[int, tuple[Job, list[Tensor]]] = {}
    for index, request in enumerate(requests):
        try:
            jobs[index] = stage.prepare(request), list(filter(request.asks_for, outputs))
        except Exception as error:
            results[index] = _explained(error)
    if jobs:
        results.update(zip(jobs, _run(stage, list(jobs.values())), strict=True))
    return [results[index] for index in range(len(requests))]


def _run(stage: Stage[Job], jobs: list[tuple[Job, list[Tensor]]]) -> list[Reply | TritonpipeError]:
    try:
        replies = zip(stage.run([job for job, _ in jobs]), jobs, strict=True)
        return [check_outputs(reply, asked) for reply, (_, asked) in replies]
    except Exception as error:
        if len(jobs) == 1:
            return [_explained(error)]
    # Halving finds the job at fault, and cures a batch that was too big for the memory.
    half = len(jobs) // 2
    return _run(stage, jobs[:half]) + _run(stage, jobs[half:])


def check_outputs(reply: Reply, outputs: Sequence[Tensor]) -> Reply:
    """Triton checks none of this, and an ensemble waits for ever for a missing output."""
    for tensor in outputs:
        if (value := reply.get(tensor.name)) is None:
            raise ModelError(f"output {tensor.name} is declared but was not produced")
        shape = value.shape[1:]
        same_rank = len(shape) == len(tensor.dims)
        fits = same_rank and all(d in (-1, n) for d, n in zip(tensor.dims, shape, strict=True))
        if not fits or value.dtype != numpy_type(tensor.datatype):
            raise ModelError(
                f"output {tensor.name} is declared {tensor.datatype} {list(tensor.dims)}, "
                f"but came as {value.dtype} {list(shape)}"
            )
    return {tensor.name: reply[tensor.name] for tensor in outputs}


def _explained(error: Exception) -> TritonpipeError:
    if isinstance(error, TritonpipeError):
        return error
    explained = ModelError(f"{type(error).__name__}: {error}")
    explained.__cause__ = error  # The log takes its traceback from this, and omits its message.
    return explained
