"""CUDA graphs: a whole forward pass for the price of one kernel launch."""

import logging
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from tritonpipe.errors import gist

Outputs = dict[str, Tensor]
Forward = Callable[..., Outputs]
Recorder = Callable[[Callable[[], Outputs]], tuple[Callable[[], None], Outputs]]
"""Records a pass. Returns how to replay it, and the tensors that each replay overwrites."""

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Graph:
    inputs: list[Tensor]
    replay: Callable[[], None]
    outputs: Outputs


class Graphed:
    """Runs `forward` through one graph for each shape, with batches rounded up to powers of two.

    The caller keeps the other dimensions to a fixed list, and so the number of graphs bounded.
    """

    def __init__(self, forward: Forward, record: Recorder) -> None:
        self._forward = forward
        self._record: Recorder | None = record
        self._graphs: dict[object, _Graph] = {}

    def __call__(self, *inputs: Tensor) -> Outputs:
        count = len(inputs[0])
        rows = 1 << (count - 1).bit_length()
        key = (rows, *(tensor.shape[1:] for tensor in inputs))
        graph = self._graphs.get(key) or self._capture(key, rows, inputs)
        if graph is None:
            return self._forward(*inputs)
        # The spare rows keep what they held: valid input, whose results nobody reads.
        for fixed, given in zip(graph.inputs, inputs, strict=True):
            fixed[:count].copy_(given)
        graph.replay()
        # All graphs share one memory pool, so the next replay of any may overwrite these.
        return {name: tensor[:count].clone() for name, tensor in graph.outputs.items()}

    def _capture(self, key: object, rows: int, inputs: tuple[Tensor, ...]) -> _Graph | None:
        if self._record is None:
            return None
        fixed = [tensor[:1].expand(rows, *tensor.shape[1:]).clone() for tensor in inputs]
        try:
            self._graphs[key] = _Graph(fixed, *self._record(lambda: self._forward(*fixed)))
        except torch.OutOfMemoryError:
            raise
        except RuntimeError as error:
            log.warning("running without further CUDA graphs: %s", gist(error))
            self._record = None
        return self._graphs.get(key)


def recorder_for(device: torch.device) -> Recorder | None:
    return _CudaRecorder() if device.type == "cuda" else None


class _CudaRecorder:
    def __init__(self) -> None:
        self._pool = torch.cuda.graph_pool_handle()
        self._stream = torch.cuda.Stream()

    def __call__(self, run: Callable[[], Outputs]) -> tuple[Callable[[], None], Outputs]:
        # Libraries set themselves up on first use, which can't be recorded.
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            run()
            run()
        torch.cuda.current_stream().wait_stream(self._stream)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, self._pool, self._stream, capture_error_mode="thread_local"):
            outputs = run()
        return graph.replay, outputs
