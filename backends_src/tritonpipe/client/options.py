"""The keywords of the clients' methods. Each is a request parameter, and None leaves it unset."""

from collections.abc import Sequence
from typing import Literal, TypedDict


class DetectOptions(TypedDict, total=False):
    score_threshold: float | None
    iou_threshold: float | None
    top_k: int | None
    min_width: float | None
    min_height: float | None
    classes: str | Sequence[str | int] | None
    class_agnostic: bool | None


class LengthOptions(TypedDict, total=False):
    long_text: Literal["truncate", "window"] | None
    truncate: bool | None


class ClassifyOptions(LengthOptions, total=False):
    top_labels: int | None
    candidate_labels: str | Sequence[str] | None
    hypothesis_template: str | None
    multi_label: bool | None


class EmbedOptions(LengthOptions, total=False):
    prompt_name: str | None
    dimensions: int | None


class AnswerOptions(LengthOptions, total=False):
    top_answers: int | None
