"""A TensorFlow Lite SSD as plain data, and what its ops mean in other frameworks' terms."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from tritonpipe.contract.tensors import Array
from tritonpipe.errors import ModelError

Bounds = tuple[float, float]
UNBOUNDED = (-math.inf, math.inf)
_ACTIVATIONS = {0: UNBOUNDED, 1: (0, math.inf), 2: (-1, 1), 3: (0, 6)}
_SAME_PADDING = 0
_HEAD_SCALES = {"y_scale": 10, "x_scale": 10, "h_scale": 5, "w_scale": 5}


@dataclass(frozen=True)
class Steps:
    """A quantised tensor holds whole numbers n, which stand for `(n - zero) * scale`."""

    dtype: np.dtype[Any]
    scale: Array
    """One for the tensor, or one for each channel."""
    zero: Array


@dataclass(frozen=True)
class Value:
    shape: tuple[int, ...]
    constant: Array | None
    """In real numbers, however the file stores it."""
    steps: Steps | None = None

    @property
    def bounds(self) -> Bounds:
        """The range of values that the tensor can hold."""
        if self.steps is None:
            return UNBOUNDED
        limits = np.iinfo(self.steps.dtype)
        ends = (np.array([limits.min, limits.max]) - self.steps.zero) * self.steps.scale
        return float(ends[0]), float(ends[1])


@dataclass(frozen=True)
class Op:
    kind: str
    inputs: tuple[int, ...]
    output: int
    options: Any

    @property
    def operands(self) -> tuple[int, ...]:
        """Its inputs, less weights and shapes."""
        return self.inputs if self.kind in ("ADD", "CONCATENATION") else self.inputs[:1]

    @property
    def activation(self) -> Bounds:
        """The range that its result is clamped to."""
        code = self.options.FusedActivationFunction() if self.options else 0
        if code not in _ACTIVATIONS:
            raise ModelError(f"can't translate a {self.kind} whose activation is TANH or SIGN_BIT")
        return _ACTIVATIONS[code]


@dataclass(frozen=True)
class Convolution:
    weight: Array
    """[out, in / groups, H, W], as torch and ONNX have it."""
    bias: Array
    stride: tuple[int, int]
    dilation: tuple[int, int]
    groups: int
    padding: tuple[int, int]
    """Rows and columns, on both sides together. An odd one goes at the bottom or the right."""


@dataclass(frozen=True)
class TfliteGraph:
    values: tuple[Value, ...]
    input: int
    ops: tuple[Op, ...]
    detection: Op
    """The final op. Its inputs are box encodings, scores and anchors; its options are a dict."""

    @property
    def has_background(self) -> bool:
        """Whether column 0 of the scores is for no object."""
        columns = self.values[self.detection.inputs[1]].shape[-1]
        return bool(columns > self.detection.options.get("num_classes", 0))

    @property
    def offset_factors(self) -> list[float]:
        """What brings its box encodings to the usual scales."""
        options = self.detection.options
        return [usual / options.get(name, usual) for name, usual in _HEAD_SCALES.items()]

    def convolution(self, op: Op) -> Convolution:
        weight, *biases = (self.values[index].constant for index in op.inputs[1:])
        if weight is None or any(each is None for each in biases):
            raise ModelError(f"can't translate a {op.kind} whose weights are computed")
        _, *size, channels = self.values[op.inputs[0]].shape
        weight = weight.transpose((3, 0, 1, 2) if op.kind == "DEPTHWISE_CONV_2D" else (0, 3, 1, 2))
        stride = (op.options.StrideH(), op.options.StrideW())
        dilation = (op.options.DilationHFactor(), op.options.DilationWFactor())
        rows = columns = 0
        if op.options.Padding() == _SAME_PADDING:
            rows, columns = map(_same_padding, size, weight.shape[2:], stride, dilation)
        groups = channels // weight.shape[1]
        bias = np.asarray(biases[0]) if biases else np.zeros(len(weight), np.float32)
        return Convolution(weight, bias, stride, dilation, groups, (rows, columns))


def _same_padding(size: int, kernel: int, stride: int, dilation: int) -> int:
    return max(0, (math.ceil(size / stride) - 1) * stride + (kernel - 1) * dilation + 1 - size)
