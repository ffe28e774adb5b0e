"""A TensorFlow Lite SSD, translated op by op to floating-point torch, unless int8 is asked for.

Values keep TensorFlow's NHWC order. Seen as NCHW that is torch's channels-last layout, so the
permutations around each convolution move no data.
"""

import math
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from tritonpipe.contract.settings import DetectorNetwork
from tritonpipe.models.card import DetectorCard
from tritonpipe.models.tflite_file import OUTPUTS, read_graph
from tritonpipe.models.tflite_graph import UNBOUNDED, Bounds, Op, TfliteGraph
from tritonpipe.networks.loaders.tflite_ssd_int8 import open_in_int8
from tritonpipe.networks.network import Network, convert_network
from tritonpipe.networks.outputs import Outputs
from tritonpipe.networks.runtime import Runtime, Traits, choose_runtime

Kernel = Callable[..., Tensor]


def load(
    card: DetectorCard, settings: DetectorNetwork, root: Path, device: torch.device
) -> Network:
    graph = read_graph(card.source.path)
    if settings.precision == "int8":
        runtime = choose_runtime(device, settings, Traits(file_format="onnx"))
        return open_in_int8(graph, card.source.path.parent, runtime)
    runtime = choose_runtime(device, settings, Traits(("fp16",), convertible=True))
    forward = TranslatedSsd(graph, runtime)
    return convert_network(forward, card.framing.size, card.source.path, runtime)


class TranslatedSsd:
    def __init__(self, graph: TfliteGraph, runtime: Runtime) -> None:
        self._graph, self._runtime = graph, runtime
        read = {*graph.detection.inputs, *(index for op in graph.ops for index in op.operands)}
        self._constants = {
            index: torch.tensor(constant, device=runtime.device)
            for index in read
            if (constant := graph.values[index].constant) is not None
        }
        self._kernels: list[tuple[Kernel, tuple[int, ...], int]] = []
        self._offsets, self._scores, self._anchors = graph.detection.inputs
        self._scores_are_logits = False
        for op in graph.ops:
            self._translate(op)
        self._last_use = {i: n for n, (_, inputs, _) in enumerate(self._kernels) for i in inputs}
        self._rescale = torch.tensor(graph.offset_factors, device=runtime.device)

    def __call__(self, pixels: Tensor) -> Outputs:
        values = {**self._constants, self._graph.input: pixels.permute(0, 2, 3, 1)}
        with self._runtime.autocast():
            for number, (kernel, inputs, output) in enumerate(self._kernels):
                values[output] = kernel(*(values[index] for index in inputs))
                for index in inputs:  # Freed at once, the memory is still in the cache when reused.
                    if (
                        self._last_use[index] == number
                        and index not in self._graph.detection.inputs
                    ):
                        values.pop(index, None)

        logits = values[self._scores].float()
        if not self._scores_are_logits:
            logits = logits.logit(eps=1e-7)
        if not self._graph.has_background:
            logits = pad(logits, (1, 0), value=-math.inf)
        offsets = values[self._offsets].float() * self._rescale
        anchors = values[self._anchors].expand_as(offsets)
        return dict(zip(OUTPUTS, (logits, offsets, anchors), strict=True))

    def _translate(self, op: Op) -> None:
        shape = self._graph.values[op.output].shape
        kernel: Kernel
        match op.kind:
            case "QUANTIZE" | "DEQUANTIZE":
                kernel = nn.Identity()
            case "LOGISTIC" if op.output == self._scores:  # The head applies this one.
                kernel, self._scores_are_logits = nn.Identity(), True
            case "LOGISTIC":
                kernel = torch.sigmoid
            case "RESHAPE":
                kernel = lambda value: value.reshape(-1, *shape[1:])  # noqa: E731
            case "CONCATENATION":
                axis = op.options.Axis()
                kernel = _clamped(lambda *values: torch.cat(values, axis), op.activation)
            case "ADD":
                kernel = _clamped(torch.add, self._bounds(op))
            case _:
                kernel = self._convolution(op)
        self._kernels.append((kernel, op.operands, op.output))

    def _bounds(self, op: Op) -> Bounds:
        # A quantised file leaves most ReLU6s unwritten: the output's range implies them.
        held = self._graph.values[op.output].bounds
        return max(op.activation[0], held[0]), min(op.activation[1], held[1])

    def _convolution(self, op: Op) -> Kernel:
        stated = self._graph.convolution(op)
        outputs, inputs, height, width = stated.weight.shape
        rows, columns = stated.padding
        conv = nn.Conv2d(
            inputs * stated.groups,
            outputs,
            (height, width),
            stated.stride,
            padding=(rows // 2, columns // 2),
            dilation=stated.dilation,
            groups=stated.groups,
        )
        conv.weight = nn.Parameter(torch.tensor(stated.weight))
        conv.bias = nn.Parameter(torch.tensor(stated.bias))
        layers = nn.Sequential(conv)
        if rows % 2 or columns % 2:
            layers.insert(0, nn.ZeroPad2d((0, columns % 2, 0, rows % 2)))
        if (bounds := self._bounds(op)) != UNBOUNDED:
            layers.append(nn.Hardtanh(*bounds, inplace=True))
        self._runtime.place(layers)
        return lambda value: layers(value.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)


def _clamped(kernel: Kernel, bounds: Bounds) -> Kernel:
    return kernel if bounds == UNBOUNDED else lambda *values: kernel(*values).clamp_(*bounds)
