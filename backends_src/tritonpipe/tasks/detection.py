"""Object detection: pictures in, labelled boxes out."""

import re
from typing import Annotated, Any

from pydantic import BeforeValidator

from tritonpipe.contract import tensors as t
from tritonpipe.contract.options import Options
from tritonpipe.contract.results import Detections
from tritonpipe.contract.values import Count, Fraction, Length
from tritonpipe.tasks.task import DETECTOR, Task

SOURCE_SIZE = "source_size"


def _split_classes(value: Any) -> tuple[str, ...]:
    names = tuple(name for part in str(value).split(",") if (name := part.strip()))
    if not names:
        raise ValueError("expected class names or ids, separated by commas")
    return names


def _height_and_width(value: Any) -> tuple[int, int]:
    if not (sides := re.fullmatch(r"([1-9][0-9]{0,8})x([1-9][0-9]{0,8})", str(value))):
        raise ValueError("expected WIDTHxHEIGHT, such as 1920x1080")
    return int(sides[2]), int(sides[1])


class DetectionOptions(Options):
    """None leaves the pipeline's own setting in force."""

    score_threshold: Fraction | None = None
    iou_threshold: Fraction | None = None
    top_k: Count | None = None
    min_width: Length | None = None
    min_height: Length | None = None
    classes: Annotated[tuple[str, ...], BeforeValidator(_split_classes)] | None = None
    class_agnostic: bool = False


class PixelOptions(Options):
    """For a caller that has shrunk its pixels itself."""

    source_size: Annotated[tuple[int, int], BeforeValidator(_height_and_width)] | None = None
    """The size of the picture that the pixels stand for. Boxes and minimum sizes refer to it."""


class ObjectDetection(Task):
    kind = DETECTOR
    outputs = t.DETECTION_RESULTS
    options = DetectionOptions
    result = Detections

    @staticmethod
    def typed_forms(result: Detections) -> dict[t.Tensor, Any]:
        found = result.detections
        return {
            t.BOXES: [item.box for item in found],
            t.SCORES: [item.score for item in found],
            t.CLASS_IDS: [item.class_id for item in found],
            t.COUNT: len(found),
        }


def pixels_model(pipeline: str) -> str:
    """The ensemble that takes a detection pipeline's pictures as pixels."""
    return f"{pipeline}_pixels"
