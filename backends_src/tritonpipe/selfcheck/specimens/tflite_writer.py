"""Writes a float `.tflite` file, op by op. Tensors are named by their numbers."""

import math
from collections.abc import Sequence
from typing import Any

import flatbuffers
import numpy as np
import tflite
from flatbuffers import flexbuffers

from tritonpipe.contract.tensors import Array


class TfliteWriter:
    """The first tensor is the input, and the last the output."""

    def __init__(self) -> None:
        self.shapes: list[Sequence[int]] = []
        self._builder = flatbuffers.Builder()
        self._buffers = [self._table("Buffer")]
        self._tensors: list[int] = []
        self._codes: list[int] = []
        self._ops: list[int] = []

    def tensor(self, shape: Sequence[int], buffer: int = 0) -> int:
        self.shapes.append(shape)
        self._tensors.append(self._table("Tensor", Shape=self._numbers(shape), Buffer=buffer))
        return len(self._tensors) - 1

    def constant(self, values: Array) -> int:
        data = self._builder.CreateByteVector(values.tobytes())
        self._buffers.append(self._table("Buffer", Data=data))
        return self.tensor(values.shape, len(self._buffers) - 1)

    def convolution(self, maps: int, layer: Any, activation: int = 0) -> int:
        """Add an op for a square torch Conv2d, with SAME padding."""
        depthwise, stride = layer.groups > 1, layer.stride[0]
        weight = layer.weight.permute((1, 2, 3, 0) if depthwise else (0, 2, 3, 1))
        inputs = [maps, self.constant(weight.numpy()), self.constant(layer.bias.numpy())]
        side = math.ceil(self.shapes[maps][1] / stride)
        table = "DepthwiseConv2DOptions" if depthwise else "Conv2DOptions"
        return self.op(
            "DEPTHWISE_CONV_2D" if depthwise else "CONV_2D",
            inputs,
            (1, side, side, layer.out_channels),
            BuiltinOptionsType=getattr(tflite.BuiltinOptions, table),
            BuiltinOptions=self._table(
                table, StrideW=stride, StrideH=stride, FusedActivationFunction=activation
            ),
        )

    def custom_op(self, name: str, inputs: list[int], options: dict[str, Any]) -> int:
        packed = self._builder.CreateByteVector(flexbuffers.Dumps(options))
        return self.op("CUSTOM", inputs, (), name, CustomOptions=packed)

    def op(
        self, kind: str, inputs: list[int], shape: Sequence[int], name: str = "", **fields: int
    ) -> int:
        code, output = getattr(tflite.BuiltinOperator, kind), self.tensor(shape)
        codes = {"DeprecatedBuiltinCode": code, "BuiltinCode": code}
        custom = self._builder.CreateString(name)
        self._codes.append(self._table("OperatorCode", CustomCode=custom, **codes))
        ends = {"Inputs": self._numbers(inputs), "Outputs": self._numbers([output])}
        self._ops.append(self._table("Operator", OpcodeIndex=len(self._ops), **ends, **fields))
        return output

    def finish(self) -> bytes:
        graph = self._table(
            "SubGraph",
            Tensors=self._list(self._tensors),
            Inputs=self._numbers([0]),
            Outputs=self._numbers([len(self._tensors) - 1]),
            Operators=self._list(self._ops),
        )
        model = self._table(
            "Model",
            Version=3,
            OperatorCodes=self._list(self._codes),
            Subgraphs=self._list([graph]),
            Buffers=self._list(self._buffers),
        )
        self._builder.Finish(model, b"TFL3")
        return bytes(self._builder.Output())

    def _table(self, kind: str, **fields: int) -> int:
        getattr(tflite, f"{kind}Start")(self._builder)
        for name, value in fields.items():
            getattr(tflite, f"{kind}Add{name}")(self._builder, value)
        return int(getattr(tflite, f"{kind}End")(self._builder))

    def _numbers(self, values: Sequence[int]) -> int:
        return int(self._builder.CreateNumpyVector(np.array(values, np.int32)))

    def _list(self, tables: list[int]) -> int:
        self._builder.StartVector(4, len(tables), 4)
        for table in reversed(tables):
            self._builder.PrependUOffsetTRelative(table)
        return int(self._builder.EndVector())
