"""A quantised TensorFlow Lite SSD, translated op by op to ONNX Runtime's integer kernels.

The weights and ranges are the file's own, so nothing is calibrated. Values keep TensorFlow's NHWC
order; ONNX Runtime's kernels have it too, and it cancels the transposes around each convolution.
"""

import math
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from tritonpipe.contract.tensors import Array
from tritonpipe.errors import ModelError, needs_extra
from tritonpipe.models.tflite_file import OUTPUTS
from tritonpipe.models.tflite_graph import UNBOUNDED, Op, TfliteGraph
from tritonpipe.networks.cpu_features import has_fast_int8
from tritonpipe.networks.engines.onnx_runtime import open_session, passes
from tritonpipe.networks.network import Network, with_passes
from tritonpipe.networks.outputs import Forward
from tritonpipe.networks.runtime import Runtime

_EPSILON = 1e-7


def open_in_int8(graph: TfliteGraph, lock_folder: Path, runtime: Runtime) -> Network:
    # Signed weights are faster, but without VNNI their products overflow.
    model = _Translation(graph, signed_weights=has_fast_int8()).serialise()

    def with_threads(threads: int) -> Forward:
        return partial(open_session(model, replace(runtime, threads=threads)), channels_last=True)

    return with_passes(passes(with_threads(1), with_threads, runtime.threads, lock_folder), runtime)


class _Translation:
    """Each tensor of the file is at hand as real numbers, as bytes, or both, by its ONNX name."""

    def __init__(self, graph: TfliteGraph, signed_weights: bool) -> None:
        with needs_extra("onnx"):
            import onnx

        self._onnx, self._graph, self._signed_weights = onnx, graph, signed_weights
        self._nodes: list[Any] = []
        self._constants: list[Any] = []
        self._real_names, self._byte_names = {graph.input: "pixels"}, dict[int, str]()

    def serialise(self) -> bytes:
        for name, value in zip(OUTPUTS, self._outputs(), strict=True):
            self._nodes.append(self._onnx.helper.make_node("Identity", [value], [name]))
        helper, real = self._onnx.helper, self._onnx.TensorProto.FLOAT
        shape = ["batch", *self._graph.values[self._graph.input].shape[1:]]
        inputs = [helper.make_tensor_value_info("pixels", real, shape)]
        outputs = [helper.make_tensor_value_info(name, real, None) for name in OUTPUTS]
        graph = helper.make_graph(self._nodes, "ssd", inputs, outputs, self._constants)
        model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 17)])
        return bytes(model.SerializeToString())

    def _outputs(self) -> tuple[str, str, str]:
        offsets, scores, anchors = self._graph.detection.inputs
        logits = None
        for op in self._graph.ops:
            if op.kind == "LOGISTIC" and op.output == scores:  # The head applies this one.
                logits = self._real(op.inputs[0])
            elif op.kind.endswith("CONV_2D"):
                self._byte_names[op.output] = self._convolution(op)
            else:
                self._real_names[op.output] = self._in_real_numbers(op)

        if logits is None:
            chances = self._node("Clip", self._real(scores), *_floats(_EPSILON, 1 - _EPSILON))
            odds = self._node("Div", chances, self._node("Sub", *_floats(1), chances))
            logits = self._node("Log", odds)
        if not self._graph.has_background:
            logits = self._node("Pad", logits, np.array([0, 0, 1, 0, 0, 0]), *_floats(-math.inf))
        factors = np.array(self._graph.offset_factors, np.float32)
        scaled = self._node("Mul", self._real(offsets), factors)
        return (
            logits,
            scaled,
            self._node("Expand", self._real(anchors), self._node("Shape", scaled)),
        )

    def _in_real_numbers(self, op: Op) -> str:
        operands = list(map(self._real, op.operands))
        match op.kind:
            case "LOGISTIC":
                return self._node("Sigmoid", *operands)
            case "RESHAPE":
                shape = np.array([-1, *self._graph.values[op.output].shape[1:]])
                return self._node("Reshape", *operands, shape)
            case "CONCATENATION":
                result = self._node("Concat", *operands, axis=op.options.Axis())
            case "ADD":
                result = self._node("Add", *operands)
            case _:
                return operands[0]
        clamps = op.activation != UNBOUNDED
        return self._node("Clip", result, *_floats(*op.activation)) if clamps else result

    def _convolution(self, op: Op) -> str:
        conv = self._graph.convolution(op)
        (input_scale, input_zero), (scales, zeros) = map(self._steps, op.inputs[:2])
        output_scale, output_zero = self._steps(op.output)
        weight = np.rint(conv.weight.T / scales + zeros).T.astype(np.uint8)
        if self._signed_weights:
            weight, zeros = _signed(weight), _signed(zeros)
        before = [total // 2 for total in conv.padding]
        result = self._node(
            "QLinearConv",
            self._node("Transpose", self._bytes(op.inputs[0]), perm=[0, 3, 1, 2]),
            *(input_scale, input_zero, weight, scales, zeros, output_scale, output_zero),
            np.rint(conv.bias / (input_scale * scales)).astype(np.int32),
            strides=conv.stride,
            dilations=conv.dilation,
            group=conv.groups,
            pads=[*before, *(total - total // 2 for total in conv.padding)],
        )
        result = self._node("Transpose", result, perm=[0, 2, 3, 1])
        ends = np.rint(np.array(op.activation) / output_scale + output_zero).clip(0, 255)
        # Mostly the output's range implies the activation.
        return result if list(ends) == [0, 255] else self._node("Clip", result, *ends.astype("u1"))

    def _steps(self, index: int) -> tuple[Array, Array]:
        """A tensor's scale and zero point, as if it were stored in unsigned bytes."""
        steps = self._graph.values[index].steps
        if steps is None or steps.dtype.itemsize != 1:
            raise ModelError(
                "it can't run in int8, since its layers are not all quantised to 8 bits; "
                "leave precision out"
            )
        zero = (steps.zero - np.iinfo(steps.dtype).min).astype(np.uint8)
        return steps.scale.squeeze(), zero.squeeze()

    def _real(self, index: int) -> str:
        if (constant := self._graph.values[index].constant) is not None:
            return self._name(constant)
        if index in self._real_names:
            return self._real_names[index]
        return self._node("DequantizeLinear", self._byte_names[index], *self._steps(index))

    def _bytes(self, index: int) -> str:
        if index not in self._byte_names:
            name = self._node("QuantizeLinear", self._real(index), *self._steps(index))
            self._byte_names[index] = name
            self._real_names.pop(index, None)  # With one reader left, the op before it is fused.
        return self._byte_names[index]

    def _node(self, kind: str, *inputs: str | Array, **attributes: Any) -> str:
        names, output = list(map(self._name, inputs)), f"value{len(self._nodes)}"
        self._nodes.append(self._onnx.helper.make_node(kind, names, [output], **attributes))
        return output

    def _name(self, value: str | Array) -> str:
        if isinstance(value, str):
            return value
        name = f"constant{len(self._constants)}"
        self._constants.append(self._onnx.numpy_helper.from_array(np.asarray(value), name))
        return name


def _floats(*values: float) -> list[Array]:
    return [np.array(value, np.float32) for value in values]


def _signed(unsigned: Array) -> Array:
    return np.asarray(unsigned.astype(np.int16) - 128, np.int8)
