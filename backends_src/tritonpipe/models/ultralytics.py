"""The metadata that Ultralytics writes into its exports. Older files lack some of the keys."""

import ast
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from tritonpipe.errors import ModelError
from tritonpipe.vision.framing import Size

DETECT, SEGMENT, CLASSIFY = "detect", "segment", "classify"
_UNSERVED_TASKS = {"pose": "pose", "obb": "rotated-box"}
_TASK_BY_SUFFIX = {"seg": SEGMENT, "pose": "pose", "obb": "obb", "cls": CLASSIFY}


@dataclass(frozen=True)
class Export:
    """An exported file's metadata. A field is None if the file does not state it."""

    by_ultralytics: bool = False
    version: tuple[int, ...] | None = None
    task: str | None = None
    rtdetr: bool | None = None
    nms: bool = False
    end2end: bool = False
    size: Size | None = None
    batch: int | None = None
    channels: int | None = None

    def require_served(self) -> None:
        if self.task not in (None, DETECT, SEGMENT, CLASSIFY):
            kind = _UNSERVED_TASKS.get(self.task, self.task)
            raise ModelError(
                f'it is an Ultralytics {kind} export (task "{self.task}"), which is not served; '
                f'use a model whose task is "{DETECT}", "{SEGMENT}" or "{CLASSIFY}"'
            )

    def require_boxes(self) -> None:
        self.require_served()
        if self.task == CLASSIFY:
            raise ModelError(
                "it is an Ultralytics classification export; use task: image-classification"
            )


def read_export(metadata: Mapping[str, Any]) -> Export:
    """Parse ONNX's `metadata_props`, whose values are all text, or a parsed JSON object."""
    values = {key: parse_value(value) for key, value in metadata.items()}
    description, task = str(values.get("description", "")), values.get("task")
    if "Ultralytics" not in f"{values.get('author')} {description}" and not (
        task in (DETECT, *_TASK_BY_SUFFIX.values()) and "names" in values
    ):
        return Export()

    # "Ultralytics YOLOv8n-seg model trained on coco.yaml": the data set's name is no evidence.
    architecture = description.partition(" trained on")[0].lower()
    rtdetr = True if re.search(r"rt[-_]?detr", architecture) else None
    arguments = values.get("args")
    return Export(
        by_ultralytics=True,
        version=tuple(map(int, re.findall(r"\d+", str(metadata.get("version"))))) or None,
        task=str(task) if task else _implied_task(architecture, values),
        rtdetr="RTDETR" in str(values["head"]) if "head" in values else rtdetr,
        nms=isinstance(arguments, dict) and bool(arguments.get("nms")),
        end2end=values.get("end2end") is True,
        size=_size(values.get("imgsz")),
        batch=_count(values.get("batch")),
        channels=_count(values.get("channels")),
    )


def class_names(metadata: Mapping[str, Any]) -> tuple[str, ...] | None:
    """The class names in `names`, a list or a dict by class id. YOLOv5's exports have it too."""
    names = parse_value(metadata.get("names"))
    with suppress(ValueError, TypeError):
        if isinstance(names, dict):
            names = [names[key] for key in sorted(names, key=int)]
        if isinstance(names, list | tuple):
            return tuple(map(str, names)) or None
    return None


def parse_value(value: Any) -> Any:
    """Parse text that is a Python or JSON literal. Anything else is returned as it is."""
    if isinstance(value, str):
        for parse in (json.loads, ast.literal_eval):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError):
                return parse(value)
    return value


def _implied_task(architecture: str, values: Mapping[str, Any]) -> str | None:
    if "kpt_shape" in values:
        return "pose"
    suffix = re.search(rf"-({'|'.join(_TASK_BY_SUFFIX)})\b", architecture)
    return _TASK_BY_SUFFIX[suffix[1]] if suffix else None


def _size(value: Any) -> Size | None:
    match value:
        case [int(height), int(width)] if min(height, width) > 0:
            return Size(height, width)
        case int(side) if side > 0:
            return Size(side, side)
    return None


def _count(value: Any) -> int | None:
    return value if isinstance(value, int) and value > 0 else None
