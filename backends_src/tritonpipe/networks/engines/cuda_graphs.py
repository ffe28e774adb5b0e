"""CUDA graphs: a whole forward pass for the price of one kernel launch."""

from __future__ import annotations

import logging
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from tritonpipe.errors import gist
from tritonpipe.networks.engines.interface import Example
from tritonpipe.networks.engines.plain_torch import PlainTorch
from tritonpipe.networks.outputs import Forward, Outputs

if TYPE_CHECKING:
    from tritonpipe.networks.runtime import Runtime, Traits

Recorder = Callable[[Callable[[], Outputs]], tuple[Callable[[], None], Outputs]]
"""Records a pass. Returns how to replay it, and the tensors that each replay overwrites."""

log = logging.getLogger(__name__)


class CudaGraphs(PlainTorch):
    """Torch's own kernels, replayed. It keeps torch's name, so `engine: torch` includes it."""

    static_shapes = True

    def accepts(self, traits: Traits, runtime: Runtime) -> bool:
        return runtime.cuda

    def capture(self, forward: Forward, examples: Iterable[Example]) -> tuple[Forward, int]:
        graphed = GraphedForward(forward, _CudaRecorder())
        for inputs, max_batch in examples:
            graphed.capture(*inputs, max_batch=max_batch)
        return graphed, graphed.count


@dataclass(frozen=True)
class _CapturedGraph:
    inputs: list[Tensor]
    replay: Callable[[], None]
    outputs: Outputs


class GraphedForward:
    """Runs `forward` through the graphs that were captured at load, and else eagerly.

    Nothing is captured while serving, so no request pays for a capture.
    """

    def __init__(self, forward: Forward, record: Recorder) -> None:
        self._forward = forward
        self._record: Recorder | None = record
        # By the shapes of one item, then by batch size.
        self._graphs: dict[tuple[torch.Size, ...], dict[int, _CapturedGraph]] = {}

    @property
    def count(self) -> int:
        return sum(map(len, self._graphs.values()))

    def capture(self, *item: Tensor, max_batch: int) -> None:
        """Capture batches shaped like `item`, a batch of one: `max_batch` and the powers of two."""
        sizes = {max_batch, *(2**power for power in range(max_batch.bit_length()))}
        # The largest goes first, so that the others can reuse its memory.
        for size in sorted(sizes, reverse=True):
            if graph := self._captured([t.expand(size, *t.shape[1:]).clone() for t in item]):
                self._graphs.setdefault(_item_shapes(item), {})[size] = graph

    def __call__(self, *inputs: Tensor) -> Outputs:
        count, graphs = len(inputs[0]), self._graphs.get(_item_shapes(inputs), {})
        size = min((size for size in graphs if size >= count), default=None)
        if size is None:
            return self._forward(*inputs)
        # The spare rows keep what they held: valid input, whose results nobody reads.
        for fixed, given in zip(graphs[size].inputs, inputs, strict=True):
            fixed[:count].copy_(given)
        graphs[size].replay()
        # All graphs share one memory pool, so the next replay of any may overwrite these.
        return {name: tensor[:count].clone() for name, tensor in graphs[size].outputs.items()}

    def _captured(self, inputs: list[Tensor]) -> _CapturedGraph | None:
        if self._record is None:
            return None
        try:
            return _CapturedGraph(inputs, *self._record(lambda: self._forward(*inputs)))
        except torch.OutOfMemoryError:
            return None  # A smaller batch may fit.
        except RuntimeError as error:
            log.info("its pass can't be captured as a CUDA graph: %s", _last_line(error))
            self._record = None
            return None


def _item_shapes(inputs: tuple[Tensor, ...]) -> tuple[torch.Size, ...]:
    return tuple(tensor.shape[1:] for tensor in inputs)


def _last_line(error: RuntimeError) -> str:
    """The cause of an error, without the traceback that TorchScript puts in front of it."""
    return gist(RuntimeError(str(error).rpartition("RuntimeError: ")[2]))


class _CudaRecorder:
    def __init__(self) -> None:
        self._pool = torch.cuda.graph_pool_handle()
        self._stream = torch.cuda.Stream()

    def __call__(self, run: Callable[[], Outputs]) -> tuple[Callable[[], None], Outputs]:
        # Libraries set themselves up on first use of a shape, which can't be recorded.
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            run()
        torch.cuda.current_stream().wait_stream(self._stream)
        graph = torch.cuda.CUDAGraph()
        with (
            warnings.catch_warnings(action="ignore"),
            torch.cuda.graph(graph, self._pool, self._stream, capture_error_mode="thread_local"),
            _refusing_to_synchronize(),
        ):
            outputs = run()
        return graph.replay, outputs


@contextmanager
def _refusing_to_synchronize() -> Iterator[None]:
    """Makes torch raise before it waits for the GPU. CUDA's own refusal spoils the stream."""
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")
