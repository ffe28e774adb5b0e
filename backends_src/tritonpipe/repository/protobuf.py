"""Triton's config messages, and a printer that lays them out as a hand-written config.pbtxt."""

from collections.abc import Iterator
from importlib.machinery import PathFinder
from importlib.util import module_from_spec
from pathlib import Path
from typing import Any

import tritonclient
from google.protobuf import text_format

__all__ = ["Config", "config_text", "data_type", "datatype_name", "pb"]

Config = Any
"""A `pb.ModelConfig`. Type checkers can't see it, as protobuf builds its classes at run time."""

_WIDTH = 100
_SECTIONS = ("input", "output", "parameters", "instance_group", "dynamic_batching")
_ORDER = ("name", "platform", "backend", "max_batch_size", *_SECTIONS)


def _messages() -> Any:
    """Import `model_config_pb2` alone: importing all of `tritonclient.grpc` takes half a second."""
    folders = [str(Path(folder) / "grpc") for folder in tritonclient.__path__]
    spec = PathFinder.find_spec("tritonclient.grpc.model_config_pb2", folders)
    if spec is None or spec.loader is None:
        raise ModuleNotFoundError(name="tritonclient.grpc")
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


pb = _messages()


def data_type(datatype: str) -> int:
    """A config's code for one of the KServe protocol's type names."""
    return int(pb.DataType.Value("TYPE_" + datatype.replace("BYTES", "STRING")))


def datatype_name(code: int) -> str:
    return str(pb.DataType.Name(code)).removeprefix("TYPE_").replace("STRING", "BYTES")


def config_text(config: Config) -> str:
    rank = {name: index for index, name in enumerate(_ORDER)}
    fields = sorted(config.ListFields(), key=lambda pair: rank.get(pair[0].name, len(rank)))
    lines: list[str] = []
    for field, value in fields:
        lines += [""] if field.message_type else []
        lines += _field_lines(field, value, "")
    return "\n".join(lines) + "\n"


def _field_lines(field: Any, value: Any, indent: str) -> Iterator[str]:
    if not field.message_type:
        values = value if field.is_repeated else [value]
        text = ", ".join(_scalar(field, item) for item in values)
        yield f"{indent}{field.name}: " + (f"[{text}]" if field.is_repeated else text)
    elif field.message_type.GetOptions().map_entry:
        for key in sorted(value):
            yield from _block(field.name, value.GetEntryClass()(key=key, value=value[key]), indent)
    else:
        for message in value if field.is_repeated else [value]:
            yield from _block(field.name, message, indent)


def _block(name: str, message: Any, indent: str) -> list[str]:
    inner = [line for f, v in message.ListFields() for line in _field_lines(f, v, indent + "  ")]
    one_line = f"{indent}{name} {{ {' '.join(line.strip() for line in inner)} }}"
    return [one_line] if len(one_line) <= _WIDTH else [f"{indent}{name} {{", *inner, f"{indent}}}"]


def _scalar(field: Any, value: Any) -> str:
    out = text_format.TextWriter(as_utf8=True)
    text_format.PrintFieldValue(field, value, out, as_utf8=True)
    return str(out.getvalue())
