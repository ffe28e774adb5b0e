"""Describes a `.tflite` detector. An SSD from TensorFlow's zoo is read into plain data.

LiteRT runs any other.
"""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from tritonpipe.contract.settings import DetectorModel
from tritonpipe.models import exported
from tritonpipe.models.card import DetectorCard
from tritonpipe.models.families import RAW, SSD_TENSORFLOW, TF_SSD
from tritonpipe.models.signature import find_signature
from tritonpipe.models.sources import ModelSource
from tritonpipe.models.tflite_graph import Op, Steps, TfliteGraph, Value
from tritonpipe.models.tflite_metadata import (
    DETECTION_OP,
    TfliteMetadata,
    op_name,
    open_model,
    read_metadata,
)
from tritonpipe.vision.framing import Size

OUTPUTS = ("class_logits", "box_encodings", "anchors")

# Each op that can be translated, and the class of its options in the schema.
_OPTIONS = {
    "CONV_2D": "Conv2DOptions",
    "DEPTHWISE_CONV_2D": "DepthwiseConv2DOptions",
    "ADD": "AddOptions",
    "CONCATENATION": "ConcatenationOptions",
    "RESHAPE": None,
    "LOGISTIC": None,
    "QUANTIZE": None,
    "DEQUANTIZE": None,
}
_DTYPES = {0: "float32", 1: "float16", 2: "int32", 3: "uint8", 4: "int64", 7: "int16", 9: "int8"}


def describe(source: ModelSource, settings: DetectorModel) -> DetectorCard:
    metadata = read_metadata(source.path)
    if metadata.detection and metadata.ops <= {*_OPTIONS, DETECTION_OP}:
        return _describe_ssd(replace(source, kind="tflite-ssd"), metadata)
    card = exported.describe(source, settings)
    if not metadata.detection or card.family not in (TF_SSD, RAW):
        return card
    # The op has run NMS. The networks that end in it take -1..1, unless they say otherwise.
    stated = metadata.scaling or find_signature(source, settings).takes_bytes
    return replace(
        card,
        scaling=card.scaling if stated else SSD_TENSORFLOW.scaling,
        iou_threshold=1,
        class_count=metadata.detection.options.get("num_classes"),
    )


def _describe_ssd(source: ModelSource, metadata: TfliteMetadata) -> DetectorCard:
    graph, family = read_graph(source.path), SSD_TENSORFLOW
    framing = replace(family.framing, size=Size(*graph.values[graph.input].shape[1:3]))
    iou = round(graph.detection.options.get("nms_iou_threshold", family.iou_threshold), 6)
    scaling = metadata.scaling if graph.values[graph.input].steps is None else None
    return DetectorCard(
        source, family, OUTPUTS, framing, scaling or family.scaling, iou, metadata.labels
    )


def read_graph(path: Path) -> TfliteGraph:
    with open_model(path) as model:
        graph = model.Subgraphs(0)
        ops = [_op(model, graph.Operators(i)) for i in range(graph.OperatorsLength())]
        values = [_value(model, graph.Tensors(i)) for i in range(graph.TensorsLength())]
        [detection] = (op for op in ops if op.kind == DETECTION_OP)
        ops.remove(detection)
        for op in [op for op in ops if op.kind in ("QUANTIZE", "DEQUANTIZE")]:
            if (constant := values[op.inputs[0]].constant) is not None:  # Such as FP16 weights.
                values[op.output] = replace(values[op.output], constant=constant)
                ops.remove(op)
        return TfliteGraph(tuple(values), graph.Inputs(0), tuple(ops), detection)


def _op(model: Any, operator: Any) -> Op:
    import tflite
    from flatbuffers import flexbuffers

    kind, options = op_name(model.OperatorCodes(operator.OpcodeIndex())), None
    if kind == DETECTION_OP:
        options = flexbuffers.Loads(operator.CustomOptionsAsNumpy().tobytes())
    elif (name := _OPTIONS.get(kind)) and (table := operator.BuiltinOptions()):
        options = getattr(tflite, name)()
        options.Init(table.Bytes, table.Pos)
    inputs = (operator.Inputs(i) for i in range(operator.InputsLength()))
    return Op(kind, tuple(index for index in inputs if index >= 0), operator.Outputs(0), options)


def _value(model: Any, tensor: Any) -> Value:
    shape = tuple(tensor.Shape(i) for i in range(tensor.ShapeLength()))
    dtype = np.dtype(_DTYPES[tensor.Type()])
    buffer = model.Buffers(tensor.Buffer())
    constant = buffer.DataAsNumpy().view(dtype).reshape(shape) if buffer.DataLength() else None
    quantisation = tensor.Quantization()
    if dtype.kind == "f" or not quantisation or not quantisation.ScaleLength():
        return Value(shape, None if constant is None else constant.astype(np.float32))

    scale, zero = quantisation.ScaleAsNumpy(), quantisation.ZeroPointAsNumpy()
    steps = Steps(dtype, scale, zero)
    if constant is None:
        return Value(shape, None, steps)
    if len(scale) > 1:  # One scale for each channel.
        axis = min(quantisation.QuantizedDimension(), len(shape) - 1)
        along = (-1,) + (1,) * (len(shape) - axis - 1)
        scale, zero = scale.reshape(along), zero.reshape(along)
    return Value(shape, ((constant.astype(np.int64) - zero) * scale).astype(np.float32), steps)
