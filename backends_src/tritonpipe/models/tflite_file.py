"""Reads a TensorFlow-zoo SSD in `.tflite` form into plain data, with its weights dequantised."""

import struct
import zipfile
import zlib
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from tritonpipe.contract.settings import DetectorModel
from tritonpipe.contract.tensors import Array
from tritonpipe.errors import InvalidInput, ModelError, gist, needs_extra
from tritonpipe.models.card import DetectorCard
from tritonpipe.models.families import SSD_TENSORFLOW
from tritonpipe.models.sources import ModelSource
from tritonpipe.models.ultralytics import parse_value, read_export
from tritonpipe.textfile import decode_text
from tritonpipe.vision.framing import Size
from tritonpipe.vision.label_file import parse_labels

OUTPUTS = ("class_logits", "box_encodings", "anchors")

_DETECTION_OP = "TFLite_Detection_PostProcess"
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


@dataclass(frozen=True)
class Value:
    shape: tuple[int, ...]
    constant: Array | None
    bounds: tuple[float, float] | None
    """The range of values that the tensor's quantisation can hold."""


@dataclass(frozen=True)
class Op:
    kind: str
    inputs: tuple[int, ...]
    output: int
    options: Any


@dataclass(frozen=True)
class TfliteGraph:
    values: tuple[Value, ...]
    input: int
    ops: tuple[Op, ...]
    detection: Op
    """The final op. Its inputs are box encodings, scores and anchors; its options are a dict."""


def describe(source: ModelSource, settings: DetectorModel) -> DetectorCard:
    attached = _attached_files(source.path)
    _refuse_ultralytics(attached)
    graph = read_graph(source.path)
    family = SSD_TENSORFLOW
    framing = replace(family.framing, size=Size(*graph.values[graph.input].shape[1:3]))
    iou = round(graph.detection.options.get("nms_iou_threshold", family.iou_threshold), 6)
    return DetectorCard(source, family, OUTPUTS, framing, family.scaling, iou, _labels(attached))


def read_graph(path: Path) -> TfliteGraph:
    data = path.read_bytes()
    if data[4:8] != b"TFL3":
        raise ModelError("not a TensorFlow Lite file")
    with needs_extra("stages"):
        import tflite
    try:
        model = tflite.Model.GetRootAs(data, 0)
        graph = model.Subgraphs(0)
        ops = [_op(model, graph.Operators(i)) for i in range(graph.OperatorsLength())]
        _refuse_other_ops(ops)
        values = [_value(model, graph.Tensors(i)) for i in range(graph.TensorsLength())]
        detection = next(op for op in ops if op.kind == _DETECTION_OP)
        ops.remove(detection)
        return TfliteGraph(tuple(values), graph.Inputs(0), tuple(ops), detection)
    except (struct.error, ValueError, TypeError, LookupError, AttributeError) as error:
        raise ModelError(f"the file is truncated or corrupt: {gist(error)}") from error


def _refuse_other_ops(ops: list[Op]) -> None:
    kinds = {op.kind for op in ops}
    if others := sorted(kinds - {*_OPTIONS, _DETECTION_OP}):
        raise ModelError(
            f"can't translate the op {', '.join(others)}; an SSD from the TensorFlow zoo has only "
            f"{', '.join(_OPTIONS)} and {_DETECTION_OP}"
        )
    if _DETECTION_OP not in kinds:
        raise ModelError(f"it has no {_DETECTION_OP} op, which is what holds an SSD's anchors")


def _op(model: Any, operator: Any) -> Op:
    import tflite
    from flatbuffers import flexbuffers

    code = model.OperatorCodes(operator.OpcodeIndex())
    kind = tflite.BUILTIN_OPCODE2NAME.get(code.BuiltinCode(), f"number {code.BuiltinCode()}")
    options = None
    if kind == "CUSTOM":
        kind = code.CustomCode().decode()
    if kind == _DETECTION_OP:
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
        return Value(shape, None if constant is None else constant.astype(np.float32), None)

    scale, zero = quantisation.ScaleAsNumpy(), quantisation.ZeroPointAsNumpy()
    if constant is None:
        ends = (np.array([np.iinfo(dtype).min, np.iinfo(dtype).max]) - zero) * scale
        return Value(shape, None, (float(ends[0]), float(ends[1])))
    if len(scale) > 1:  # One scale for each channel.
        axis = min(quantisation.QuantizedDimension(), len(shape) - 1)
        along = (-1,) + (1,) * (len(shape) - axis - 1)
        scale, zero = scale.reshape(along), zero.reshape(along)
    return Value(shape, ((constant.astype(np.int64) - zero) * scale).astype(np.float32), None)


def _attached_files(path: Path) -> dict[str, bytes]:
    """The files in a `.tflite` model's metadata, which makes the model a zip archive too."""
    with suppress(zipfile.BadZipFile, zlib.error), zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}
    return {}


def _refuse_ultralytics(attached: dict[str, bytes]) -> None:
    for content in attached.values():
        metadata = parse_value(content.decode(errors="replace"))
        if isinstance(metadata, dict) and (export := read_export(metadata)).by_ultralytics:
            export.require_detection()
            raise ModelError(
                "it is an Ultralytics .tflite export, which is not served; export the model with "
                "format=onnx"
            )


def _labels(attached: dict[str, bytes]) -> tuple[str, ...] | None:
    with suppress(InvalidInput):
        for name, content in attached.items():
            if "label" in name.lower():
                return parse_labels(decode_text(content))
    return None
