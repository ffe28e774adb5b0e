"""What a pipeline answers, and its JSON form."""

import json
from dataclasses import dataclass
from typing import Any, Self

_ENCODER = json.JSONEncoder(default=vars, ensure_ascii=False)


def to_json(result: Any) -> str:
    """Any result below, or a dict that holds some, as one line of JSON."""
    return _ENCODER.encode(result)


@dataclass(frozen=True)
class Detection:
    label: str
    class_id: int
    score: float
    box: tuple[float, float, float, float]
    """x1, y1, x2, y2, in pixels of the picture as a viewer shows it."""


@dataclass(frozen=True)
class Detections:
    """What was found in one picture, best score first."""

    width: int
    height: int
    detections: tuple[Detection, ...]

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        data = json.loads(text)
        found = (
            Detection(item["label"], item["class_id"], item["score"], tuple(item["box"]))
            for item in data["detections"]
        )
        return cls(data["width"], data["height"], tuple(found))


@dataclass(frozen=True)
class LabelScore:
    label: str
    score: float


@dataclass(frozen=True)
class Classification:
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


@dataclass(frozen=True)
class Entity:
    label: str
    score: float
    text: str
    start: int
    end: int
    """`text` is `source[start:end]`, counted in code points."""


@dataclass(frozen=True)
class Entities:
    """The entities of one text, in reading order."""

    entities: tuple[Entity, ...]
    truncated: bool


@dataclass(frozen=True)
class Filler:
    token: str
    token_id: int
    score: float


@dataclass(frozen=True)
class Fillers:
    """For each mask in one text, what could stand there, best first."""

    masks: tuple[tuple[Filler, ...], ...]
    truncated: bool


TextResult = Classification | Entities | Fillers


def text_result(text: str | bytes) -> TextResult:
    """The `RESULT` of any text pipeline."""
    match json.loads(text):
        case {"entities": entities, "truncated": truncated}:
            return Entities(tuple(Entity(**entity) for entity in entities), truncated)
        case {"masks": masks, "truncated": truncated}:
            return Fillers(tuple(tuple(Filler(**f) for f in mask) for mask in masks), truncated)
    return Classification.from_json(text)
