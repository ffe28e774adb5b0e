"""The results that several tasks share, and their JSON form."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from tritonpipe.contract.rle import Mask
from tritonpipe.errors import needs_extra

if TYPE_CHECKING:
    import supervision


def _json_fields(value: Any) -> dict[str, Any]:
    fields: dict[str, Any] = vars(value)
    if isinstance(value, Detection):  # It has a key only where it has a value.
        return {name: field for name, field in fields.items() if field is not None}
    return fields


_ENCODER = json.JSONEncoder(default=_json_fields, ensure_ascii=False)


def to_json(result: Any) -> str:
    """A result, or a dict that holds some, as one line of JSON."""
    return _ENCODER.encode(result)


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
class Detection:
    label: str
    class_id: int
    score: float
    box: tuple[float, float, float, float]
    """x1, y1, x2, y2, in pixels of the picture as a viewer shows it."""
    mask: Mask | None = None
    """The object's pixels, from a pipeline of `task: instance-segmentation`."""

    @classmethod
    def from_dict(cls, item: Mapping[str, Any]) -> Self:
        mask = Mask.from_dict(item["mask"]) if item.get("mask") else None
        return cls(item["label"], item["class_id"], item["score"], tuple(item["box"]), mask)


@dataclass(frozen=True)
class Detections(Result):
    """What was found in one picture, best score first."""

    width: int
    height: int
    detections: tuple[Detection, ...]

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        data = json.loads(text)
        found = map(Detection.from_dict, data["detections"])
        return cls(data["width"], data["height"], tuple(found))

    def to_supervision(self) -> "supervision.Detections":
        """For supervision's annotators and tools. The labels are in `data["class_name"]`."""
        with needs_extra("supervision"):
            import supervision

        found, masks = self.detections, None
        if any(item.mask for item in found):
            masks = np.zeros((len(found), self.height, self.width), bool)
            for array, item in zip(masks, found, strict=True):
                if item.mask:
                    x1, y1, x2, y2 = item.mask.bounds()
                    array[y1:y2, x1:x2] = item.mask.sample(np.arange(y1, y2), np.arange(x1, x2))
        return supervision.Detections(
            xyxy=np.array([item.box for item in found], np.float32).reshape(-1, 4),
            mask=masks,
            confidence=np.array([item.score for item in found], np.float32),
            class_id=np.array([item.class_id for item in found], int),
            data={"class_name": np.array([item.label for item in found], str)},
        )


@dataclass(frozen=True)
class LabelScore:
    label: str
    score: float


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
