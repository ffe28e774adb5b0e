"""What a `.tflite` file says of itself: its ops, its TFLite metadata, and its attached files."""

import struct
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tritonpipe.errors import InvalidInput, ModelError, gist, needs_extra
from tritonpipe.models.scaling import Scaling
from tritonpipe.models.ultralytics import class_names, parse_value
from tritonpipe.textfile import decode_text
from tritonpipe.vision.label_file import parse_labels

DETECTION_OP = "TFLite_Detection_PostProcess"

# The outputs of that op, in its order.
_DETECTION_OUTPUTS = ("detection_boxes", "detection_classes", "detection_scores", "num_detections")
_CONVERSIONS = ("QUANTIZE", "DEQUANTIZE")
_LARGEST_ATTACHMENT = 2**24

# The numbers of the fields and constants that are read, in TensorFlow's metadata_schema.fbs.
_MODEL_SUBGRAPHS = 3
_SUBGRAPH_INPUTS, _SUBGRAPH_OUTPUTS = 2, 3
_TENSOR_PROCESS_UNITS, _TENSOR_FILES = 4, 6
_UNIT_TYPE, _UNIT_OPTIONS, _NORMALIZATION = 0, 1, 1
_MEAN, _STD = 0, 1
_FILE_NAME, _FILE_TYPE, _LABEL_FILES = 0, 2, (2, 3)


@dataclass(frozen=True)
class DetectionOp:
    """TensorFlow's op that decodes boxes and runs NMS."""

    options: Mapping[str, Any]
    output_names: Mapping[int, str]
    """By tensor index. The file's own names, such as `StatefulPartitionedCall:2`, say nothing."""


@dataclass(frozen=True)
class TfliteMetadata:
    ops: frozenset[str]
    detection: DetectionOp | None
    exporter: Mapping[str, Any]
    """The dictionary that Ultralytics and YOLOv5 attach."""
    labels: tuple[str, ...] | None
    scaling: Scaling | None


def read_metadata(path: Path) -> TfliteMetadata:
    attached = _attached_files(path)
    parsed = (parse_value(content.decode(errors="replace")) for content in attached.values())
    exporter = next((value for value in parsed if isinstance(value, dict)), {})
    with open_model(path) as model:
        ops = [op_name(model.OperatorCodes(i)) for i in range(model.OperatorCodesLength())]
        graph = _graph_metadata(model)
        return TfliteMetadata(
            frozenset(ops),
            _detection_op(model, ops) if DETECTION_OP in ops else None,
            exporter,
            class_names(exporter) or _labels(graph, attached),
            _scaling(graph) if graph else None,
        )


@contextmanager
def open_model(path: Path) -> Iterator[Any]:
    """The file's root table. Its fields are read lazily, so damage shows inside the block."""
    data = path.read_bytes()
    if data[4:8] != b"TFL3":
        raise ModelError("not a TensorFlow Lite file")
    with needs_extra("stages"):
        import tflite
    try:
        yield tflite.Model.GetRootAs(data, 0)
    except (struct.error, ValueError, TypeError, LookupError, AttributeError) as error:
        raise ModelError(f"the file is truncated or corrupt: {gist(error)}") from error


def op_name(code: Any) -> str:
    import tflite

    name: str = tflite.BUILTIN_OPCODE2NAME.get(code.BuiltinCode(), f"number {code.BuiltinCode()}")
    return code.CustomCode().decode() if name == "CUSTOM" else name


def _detection_op(model: Any, ops: list[str]) -> DetectionOp | None:
    from flatbuffers import flexbuffers

    graph = model.Subgraphs(0)
    options, names = None, {}
    for operator in map(graph.Operators, range(graph.OperatorsLength())):
        kind = ops[operator.OpcodeIndex()]
        if kind == DETECTION_OP:
            options = flexbuffers.Loads(operator.CustomOptionsAsNumpy().tobytes())
            names = dict(zip(operator.OutputsAsNumpy().tolist(), _DETECTION_OUTPUTS, strict=False))
        elif kind in _CONVERSIONS and operator.Inputs(0) in names:
            names[operator.Outputs(0)] = names[operator.Inputs(0)]
    return None if options is None else DetectionOp(options, names)


class _Table:
    """A flatbuffer table, read by field number.

    The packages with classes for the metadata's schema, tflite-support and MediaPipe, each bring a
    whole runtime.
    """

    def __init__(self, data: bytes, pointer: int) -> None:
        from flatbuffers.table import Table

        self._data, self._table = data, Table(data, Table(data, 0).Indirect(pointer))

    def _offset(self, field: int) -> int:
        return int(self._table.Offset(4 + 2 * field))

    def byte(self, field: int) -> int:
        offset = self._offset(field)
        return self._data[self._table.Pos + offset] if offset else 0

    def text(self, field: int) -> str:
        offset = self._offset(field)
        return self._table.String(self._table.Pos + offset).decode() if offset else ""

    def table(self, field: int) -> "_Table":
        return _Table(self._data, self._table.Pos + self._offset(field))

    def tables(self, field: int) -> list["_Table"]:
        return [_Table(self._data, place) for place in self._places(field)]

    def floats(self, field: int) -> tuple[float, ...]:
        return tuple(struct.unpack_from("<f", self._data, at)[0] for at in self._places(field))

    def _places(self, field: int) -> range:
        """Where the items of a vector lie, if each has four bytes."""
        if not (offset := self._offset(field)):
            return range(0)
        start = self._table.Vector(offset)
        return range(start, start + 4 * self._table.VectorLen(offset), 4)


def _graph_metadata(model: Any) -> _Table | None:
    for entry in map(model.Metadata, range(model.MetadataLength())):
        buffer = model.Buffers(entry.Buffer())
        if entry.Name() == b"TFLITE_METADATA" and buffer.DataLength():
            root = _Table(buffer.DataAsNumpy().tobytes(), 0)
            return next(iter(root.tables(_MODEL_SUBGRAPHS)), None)
    return None


def _scaling(graph: _Table) -> Scaling | None:
    for picture in graph.tables(_SUBGRAPH_INPUTS)[:1]:
        for unit in picture.tables(_TENSOR_PROCESS_UNITS):
            if unit.byte(_UNIT_TYPE) == _NORMALIZATION:
                mean, std = map(unit.table(_UNIT_OPTIONS).floats, (_MEAN, _STD))
                if not {len(mean), len(std)} <= {1, 3} or min(std) <= 0:
                    raise ModelError(f"its metadata has an unusable mean {mean} or std {std}")
                return Scaling.of((mean * 3)[:3], (std * 3)[:3], white=255)
    return None


def _labels(graph: _Table | None, attached: Mapping[str, bytes]) -> tuple[str, ...] | None:
    """From the first file that the metadata calls labels, or else the first with such a name."""
    declared = [
        file.text(_FILE_NAME)
        for output in (graph.tables(_SUBGRAPH_OUTPUTS) if graph else ())
        for file in output.tables(_TENSOR_FILES)
        if file.byte(_FILE_TYPE) in _LABEL_FILES
    ]
    for name in (*declared, *(name for name in attached if "label" in name.lower())):
        with suppress(InvalidInput, KeyError):
            return parse_labels(decode_text(attached[name]))
    return None


def _attached_files(path: Path) -> dict[str, bytes]:
    """The files at the end of a `.tflite` model, which make the model a zip archive too."""
    with suppress(zipfile.BadZipFile, zlib.error), zipfile.ZipFile(path) as archive:
        small = (member for member in archive.infolist() if member.file_size < _LARGEST_ATTACHMENT)
        return {member.filename: archive.read(member) for member in small}
    return {}
