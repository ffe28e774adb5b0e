"""The results that several tasks share, and their JSON form."""

import json
import math
from abc import ABC, abstractmethod
from base64 import b64encode
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from tritonpipe.contract.rle import Mask
from tritonpipe.errors import needs_extra

if TYPE_CHECKING:
    import supervision


def json_members(value: Any) -> dict[str, Any]:
    """The keys and values of a result, or of a part of one, as a JSON object."""
    fields: dict[str, Any] = vars(value)
    if isinstance(value, Detection | Detections):  # These have a key only where they have a value.
        return {name: member for name, member in fields.items() if member is not None}
    return fields


_ENCODER = json.JSONEncoder(default=json_members, ensure_ascii=False)


def to_json(result: Any) -> str:
    """A result, or a dict that holds some, as one line of JSON."""
    return _ENCODER.encode(result)


def json_values(value: Any) -> Any:
    """A result, or anything that holds some, in JSON's own types, for `--json` and the REST API.

    Arrays become lists, bytes base64, and NaN and infinity None.
    """
    match value:
        case str():  # A user's JSON may hold a lone surrogate, which UTF-8 can't.
            return value if value.isascii() else value.encode(errors="replace").decode()
        case float():
            return value if math.isfinite(value) else None
        case int() | None:
            return value
        case list() | tuple():
            return list(map(json_values, value))
        case np.ndarray() | np.generic():
            finite = value.dtype.kind == "f" and np.isfinite(value).all()
            return value.tolist() if finite else json_values(value.tolist())
        case bytes():
            return b64encode(value).decode()
    members = value if isinstance(value, Mapping) else json_members(value)
    return {json_values(name): json_values(member) for name, member in members.items()}


class Result(ABC):
    """What a pipeline answers for one item. Subclasses are frozen dataclasses."""

    outputs: Mapping[str, Any] = MappingProxyType({})
    """The outputs that the pipeline's custom steps add, by name, as plain Python values."""

    @classmethod
    @abstractmethod
    def from_json(cls, text: str | bytes) -> Self: ...

    def attach(self, outputs: Mapping[str, Any]) -> Self:
        """Set `outputs`. It is no field, so that a result without any has no such key in JSON."""
        if outputs:
            object.__setattr__(self, "outputs", outputs)
        return self


@dataclass(frozen=True)
class LabelScore:
    label: str
    score: float


@dataclass(frozen=True)
class Detection:
    label: str
    class_id: int
    score: float
    box: tuple[float, float, float, float]
    """x1, y1, x2, y2, in pixels of the picture as a viewer shows it."""
    mask: Mask | None = None
    """The object's pixels, from a pipeline of `task: instance-segmentation`."""
    attributes: Mapping[str, Mapping[str, Any]] | None = field(default=None, hash=False)
    """By the name of a `crops` entry: its `label`, `class_id` and `score`, or its `embedding`."""
    track_id: int | None = None
    """From a `Tracker`: the same for one object in every frame, counted from 1."""

    @classmethod
    def from_dict(cls, item: Mapping[str, Any]) -> Self:
        mask = Mask.from_dict(item["mask"]) if item.get("mask") else None
        more = (mask, item.get("attributes") or None, item.get("track_id"))
        return cls(item["label"], item["class_id"], item["score"], tuple(item["box"]), *more)

    def attribute_labels(self) -> dict[str, LabelScore]:
        """The attributes that are a label with a score, by name."""
        return {
            name: LabelScore(str(value["label"]), float(value["score"]))
            for name, value in (self.attributes or {}).items()
            if isinstance(value, Mapping) and value.keys() >= {"label", "score"}
        }

    def attribute_text(self, name: str) -> str:
        """An attribute for the cell of a table. It is empty if the detection has no such one."""
        value: Any = (self.attributes or {}).get(name, "")
        if best := self.attribute_labels().get(name):
            return f"{best.label} {best.score:.3f}"
        embedded = isinstance(value, Mapping) and "embedding" in value
        return f"{len(value['embedding'])} values" if embedded else str(value)


def attribute_names(detections: Iterable[Detection]) -> list[str]:
    """The attributes that any of them has, in the order of first appearance."""
    return list(dict.fromkeys(name for found in detections for name in found.attributes or ()))


@dataclass(frozen=True)
class Detections(Result):
    """What was found in one picture, best score first."""

    width: int
    height: int
    detections: tuple[Detection, ...]
    crops_truncated: Mapping[str, int] | None = field(default=None, hash=False, kw_only=True)
    """By the name of a `crops` entry, how many detections its `max_crops` left out, if any."""

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        data = json.loads(text)
        found = map(Detection.from_dict, data["detections"])
        truncated = data.get("crops_truncated")
        return cls(data["width"], data["height"], tuple(found), crops_truncated=truncated)

    def to_supervision(self) -> "supervision.Detections":
        """For supervision's annotators and tools. The labels are in `data["class_name"]`.

        If only some detections have a track, the `tracker_id` of the others is -1.
        """
        with needs_extra("supervision"):
            import supervision

        found, masks = self.detections, None
        if any(item.mask for item in found):
            masks = np.zeros((len(found), self.height, self.width), bool)
            for array, item in zip(masks, found, strict=True):
                if item.mask:
                    x1, y1, x2, y2 = item.mask.bounds()
                    array[y1:y2, x1:x2] = item.mask.sample(np.arange(y1, y2), np.arange(x1, x2))
        track_ids = [-1 if item.track_id is None else item.track_id for item in found]
        # supervision's tools take None for "not tracked", but need an array in an empty frame.
        tracked = not found or any(item.track_id is not None for item in found)
        return supervision.Detections(
            xyxy=np.array([item.box for item in found], np.float32).reshape(-1, 4),
            mask=masks,
            confidence=np.array([item.score for item in found], np.float32),
            class_id=np.array([item.class_id for item in found], int),
            tracker_id=np.array(track_ids, int) if tracked else None,
            data={"class_name": np.array([item.label for item in found], str)},
        )


class Ranking(NamedTuple):
    title: str
    """Which part of the text it is about; empty for the whole."""
    labels: Sequence[LabelScore]


@dataclass(frozen=True)
class Span:
    """A labelled part of a text."""

    label: str
    score: float
    text: str
    start: int
    end: int
    """`text` is `source[start:end]`, counted in code points."""


class TextResult(Result):
    """Programs that show any task's results, such as the console, use the two methods below."""

    truncated: bool

    def rankings(self) -> Sequence[Ranking]:
        return ()

    def spans(self) -> Sequence[Span] | None:
        """None for a task that does not look for any."""
        return None


@dataclass(frozen=True)
class Classification(TextResult):
    """The labels of one text, best first."""

    labels: tuple[LabelScore, ...]
    truncated: bool

    @property
    def label(self) -> str:
        return self.labels[0].label

    @property
    def score(self) -> float:
        return self.labels[0].score

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        data = json.loads(text)
        labels = (LabelScore(item["label"], item["score"]) for item in data["labels"])
        return cls(tuple(labels), data["truncated"])

    def rankings(self) -> Sequence[Ranking]:
        return [Ranking("", self.labels)]
