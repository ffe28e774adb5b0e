"""Tiny `.tflite` files: each output is a constant plus a multiple of the first channel's mean."""

import zipfile

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers


def _table(kind, **fields):
    table = getattr(schema, f"{kind}T")()
    vars(table).update(fields)
    return table


class TinyTflite:
    """A quantisation is (dtype, scale, zero point). A side of -1 in `shape` is left open."""

    def __init__(self, shape, quantisation=None):
        self.graph = _table("SubGraph", tensors=[], operators=[], outputs=[])
        self.model = _table(
            "Model", version=3, subgraphs=[self.graph], operatorCodes=[], buffers=[_table("Buffer")]
        )
        stated = np.abs(shape)
        pixels = self._tensor(stated, quantisation, shapeSignature=list(shape))
        self.graph.inputs = [pixels]
        if quantisation:
            pixels = self.op("DEQUANTIZE", [pixels], stated)
        axes = np.int32([2, 3] if shape[1] == 3 else [1, 2])
        self._means = self.op("MEAN", [pixels, self.constant(axes)], (1, 3))

    def _tensor(self, shape, quantisation=None, dtype="float32", **fields):
        if quantisation:
            dtype, scale, zero = quantisation
            fields["quantization"] = _table(
                "QuantizationParameters", scale=[scale], zeroPoint=[zero]
            )
        kind, name = getattr(schema.TensorType, dtype.upper()), f"t{len(self.graph.tensors)}"
        self.graph.tensors.append(
            _table("Tensor", shape=list(shape), type=kind, name=name, **fields)
        )
        return len(self.graph.tensors) - 1

    def _buffer(self, data):
        self.model.buffers.append(_table("Buffer", data=np.frombuffer(data, np.uint8)))
        return len(self.model.buffers) - 1

    def constant(self, values):
        buffer = self._buffer(values.tobytes())
        return self._tensor(values.shape, dtype=values.dtype.name, buffer=buffer)

    def _operator(self, kind, inputs, outputs, name=None, **fields):
        code, codes = getattr(schema.BuiltinOperator, kind), self.model.operatorCodes
        fields |= {"opcodeIndex": len(codes), "inputs": inputs, "outputs": outputs}
        self.graph.operators.append(_table("Operator", **fields))
        codes.append(
            _table("OperatorCode", builtinCode=code, deprecatedBuiltinCode=code, customCode=name)
        )

    def op(self, kind, inputs, shape, quantisation=None):
        output = self._tensor(shape, quantisation)
        self._operator(kind, inputs, [output])
        return output

    def custom_op(self, name, inputs, count=1, **options):
        outputs = [self._tensor(()) for _ in range(count)]
        packed = list(flexbuffers.Dumps(options))
        self._operator("CUSTOM", inputs, outputs, name, customOptions=packed)
        return outputs

    def values(self, constant, gain=0, quantisation=None):
        """A tensor [1,...] of `constant + gain * mean`."""
        constant = np.float32(constant)[None]
        weights = np.zeros((constant.size, 3), np.float32)
        weights[:, 0] = np.ravel(gain)
        inputs = [self._means, self.constant(weights), self.constant(constant.ravel())]
        flat = self.op("FULLY_CONNECTED", inputs, (1, constant.size))
        shaped = self.op("RESHAPE", [flat, self.constant(np.int32(constant.shape))], constant.shape)
        return (
            self.op("QUANTIZE", [shaped], constant.shape, quantisation) if quantisation else shaped
        )

    def save(self, path, outputs, attached=None, metadata=None):
        self.graph.outputs = outputs
        if metadata:
            entry = _table("Metadata", name="TFLITE_METADATA", buffer=self._buffer(metadata))
            self.model.metadata = [entry]
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), b"TFL3")
        path.write_bytes(builder.Output())
        if attached:
            with zipfile.ZipFile(path, "a") as archive:
                for name, text in attached.items():
                    archive.writestr(name, text)
        return path


class QuantisedSsd(TinyTflite):
    """For 10x8 pictures, in signed bytes, with random weights and a scale for each channel.

    The weights are small enough that no kernel's sums overflow. Its box scales are half the usual.
    """

    def __init__(self, background, sigmoid, activation):
        super().__init__((1, 10, 8, 3), ("int8", 1 / 128, 0))
        self.graph.operators, self.model.operatorCodes = [], []
        self._random, steps = np.random.default_rng(0), ("int8", 0.05, 3)
        maps = self._convolve(self.graph.inputs[0], (8, 3, 3, 3), steps, 2, activation)
        deep = self._convolve(maps, (1, 3, 3, 8), steps)
        maps = self.op("ADD", [maps, deep], (1, 5, 4, 8), steps)
        shape = self.constant(np.int32([1, 20, 4]))
        offsets = self.op(
            "RESHAPE", [self._convolve(maps, (4, 1, 1, 8), steps), shape], (1, 20, 4), steps
        )
        chances = ("int8", 1 / 256, -128)
        scores = self._convolve(maps, (4, 1, 1, 8), steps)
        if sigmoid:
            scores = self.op("RESHAPE", [scores, shape], (1, 20, 4), steps)
            scores = self.op("LOGISTIC", [scores], (1, 20, 4), chances)
        else:
            scores = self.op("LOGISTIC", [scores], (1, 5, 4, 4), chances)
            scores = self.op("RESHAPE", [scores, shape], (1, 20, 4), chances)
        self.head = [self.graph.tensors[index].name for index in (offsets, scores)]
        inputs = [self.op("DEQUANTIZE", [each], (1, 20, 4)) for each in (offsets, scores)]
        self.outputs = self.custom_op(
            "TFLite_Detection_PostProcess",
            [*inputs, self.constant(self._random.random((20, 4), np.float32))],
            count=4,
            num_classes=4 - background,
            max_detections=5,
            max_classes_per_detection=1,
            nms_score_threshold=0.1,
            nms_iou_threshold=0.5,
            y_scale=5.0,
            x_scale=5.0,
            h_scale=2.5,
            w_scale=2.5,
        )

    def _convolve(self, maps, shape, steps, stride=1, activation=0):
        depthwise = shape[0] == 1
        channels = shape[3 if depthwise else 0]
        scales = self._random.uniform(0.005, 0.015, channels).astype(np.float32)
        weight = self.constant(self._random.integers(-63, 64, shape, np.int8))
        bias = self.constant(self._random.integers(-500, 500, channels, np.int32))
        given = self.graph.tensors[maps].quantization.scale[0]
        for tensor, scale, axis in ((weight, scales, 3 * depthwise), (bias, given * scales, 0)):
            self.graph.tensors[tensor].quantization = _table(
                "QuantizationParameters",
                scale=list(scale),
                zeroPoint=[0] * channels,
                quantizedDimension=axis,
            )
        kind, table = (
            ("DEPTHWISE_CONV_2D", "DepthwiseConv2D") if depthwise else ("CONV_2D", "Conv2D")
        )
        output = self.op(kind, [maps, weight, bias], (1, 5, 4, channels), steps)
        operator = self.graph.operators[-1]
        operator.builtinOptionsType = getattr(schema.BuiltinOptions, f"{table}Options")
        operator.builtinOptions = _table(
            f"{table}Options",
            strideH=stride,
            strideW=stride,
            depthMultiplier=1,
            fusedActivationFunction=activation,
        )
        return output
