"""A TensorFlow Lite SSD, translated op by op to floating-point torch.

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
from tritonpipe.errors import ModelError
from tritonpipe.models.card import DetectorCard
from tritonpipe.models.tflite_file import OUTPUTS, Op, TfliteGraph, read_graph
from tritonpipe.networks.network import Network, convert_network
from tritonpipe.networks.outputs import Outputs
from tritonpipe.networks.runtime import Runtime, Traits, choose_runtime

Bounds = tuple[float, float]
Kernel = Callable[..., Tensor]

_UNBOUNDED = (-math.inf, math.inf)
_ACTIVATIONS = {0: _UNBOUNDED, 1: (0, math.inf), 2: (-1, 1), 3: (0, 6)}
_SAME_PADDING = 0
_HEAD_SCALES = {"y_scale": 10, "x_scale": 10, "h_scale": 5, "w_scale": 5}


def load(
    card: DetectorCard, settings: DetectorNetwork, root: Path, device: torch.device
) -> Network:
    runtime = choose_runtime(device, settings, Traits(("fp16",), convertible=True))
    forward = TranslatedSsd(read_graph(card.source.path), runtime)
    return convert_network(forward, card.framing.size, card.source.path, runtime)


class TranslatedSsd:
    def __init__(self, graph: TfliteGraph, runtime: Runtime) -> None:
        self._graph, self._runtime = graph, runtime
        self._constants = {
            index: torch.tensor(value.constant, device=runtime.device)
            for index, value in enumerate(graph.values)
            if value.constant is not None
        }
        self._kernels: list[tuple[Kernel, tuple[int, ...], int]] = []
        self._offsets, self._scores, self._anchors = graph.detection.inputs
        self._scores_are_logits = False
        for op in graph.ops:
            self._translate(op)
        self._last_use = {i: n for n, (_, inputs, _) in enumerate(self._kernels) for i in inputs}

        options = graph.detection.options
        scales = [usual / options.get(name, usual) for name, usual in _HEAD_SCALES.items()]
        self._rescale = torch.tensor(scales, device=runtime.device)
        self._has_background = graph.values[self._scores].shape[-1] > options.get("num_classes", 0)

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
        if not self._has_background:
            logits = pad(logits, (1, 0), value=-math.inf)
        offsets = values[self._offsets].float() * self._rescale
        anchors = values[self._anchors].expand_as(offsets)
        return dict(zip(OUTPUTS, (logits, offsets, anchors), strict=True))

    def _translate(self, op: Op) -> None:
        inputs, shape = op.inputs[:1], self._graph.values[op.output].shape
        kernel: Kernel
        match op.kind:
            case "QUANTIZE" | "DEQUANTIZE" if inputs[0] in self._constants:
                self._constants[op.output] = self._constants[inputs[0]]
                return
            case "QUANTIZE" | "DEQUANTIZE":
                kernel = nn.Identity()
            case "LOGISTIC" if op.output == self._scores:  # The head applies this one.
                kernel, self._scores_are_logits = nn.Identity(), True
            case "LOGISTIC":
                kernel = torch.sigmoid
            case "RESHAPE":
                kernel = lambda value: value.reshape(-1, *shape[1:])  # noqa: E731
            case "CONCATENATION":
                inputs, axis = op.inputs, op.options.Axis()
                kernel = _clamped(lambda *values: torch.cat(values, axis), _activation(op))
            case "ADD":
                inputs, kernel = op.inputs, _clamped(torch.add, self._bounds(op))
            case _:
                kernel = self._convolution(op)
        self._kernels.append((kernel, inputs, op.output))

    def _bounds(self, op: Op) -> Bounds:
        # A quantised file leaves most ReLU6s unwritten: the output's range implies them.
        activation, held = _activation(op), self._graph.values[op.output].bounds or _UNBOUNDED
        return max(activation[0], held[0]), min(activation[1], held[1])

    def _convolution(self, op: Op) -> Kernel:
        weight, *bias = (self._constants[index] for index in op.inputs[1:])
        _, *size, channels = self._graph.values[op.inputs[0]].shape
        weight = weight.permute((3, 0, 1, 2) if op.kind == "DEPTHWISE_CONV_2D" else (0, 3, 1, 2))
        options = op.options
        kernel = (weight.shape[2], weight.shape[3])
        stride = (options.StrideH(), options.StrideW())
        dilation = (options.DilationHFactor(), options.DilationWFactor())
        totals = [0, 0]
        if options.Padding() == _SAME_PADDING:
            totals = list(map(_same_padding, size, kernel, stride, dilation))

        conv = nn.Conv2d(
            channels,
            len(weight),
            kernel,
            stride,
            padding=(totals[0] // 2, totals[1] // 2),
            dilation=dilation,
            groups=channels // weight.shape[1],
            bias=False,
        )
        conv.weight = nn.Parameter(weight)
        conv.bias = nn.Parameter(bias[0]) if bias else None
        layers = nn.Sequential(conv)
        if totals[0] % 2 or totals[1] % 2:  # TensorFlow puts an odd cell at the bottom and right.
            layers.insert(0, nn.ZeroPad2d((0, totals[1] % 2, 0, totals[0] % 2)))
        if (bounds := self._bounds(op)) != _UNBOUNDED:
            layers.append(nn.Hardtanh(*bounds, inplace=True))
        self._runtime.place(layers)
        return lambda value: layers(value.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)


def _same_padding(size: int, kernel: int, stride: int, dilation: int) -> int:
    return max(0, (math.ceil(size / stride) - 1) * stride + (kernel - 1) * dilation + 1 - size)


def _activation(op: Op) -> Bounds:
    code = op.options.FusedActivationFunction() if op.options else 0
    if code not in _ACTIVATIONS:
        raise ModelError(f"can't translate a {op.kind} whose activation is TANH or SIGN_BIT")
    return _ACTIVATIONS[code]


def _clamped(kernel: Kernel, bounds: Bounds) -> Kernel:
    return kernel if bounds == _UNBOUNDED else lambda *values: kernel(*values).clamp_(*bounds)
