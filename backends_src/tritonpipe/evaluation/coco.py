"""COCO's box AP for a served detector."""

import contextlib
import io
import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, Field, FiniteFloat, ValidationError

from tritonpipe.client.client import DetectOptions
from tritonpipe.contract.results import Detections
from tritonpipe.contract.values import explain
from tritonpipe.errors import InvalidInput, needs_extra
from tritonpipe.textfile import read_text
from tritonpipe.vision.labels import name_key

OPTIONS: DetectOptions = {"score_threshold": 0, "top_k": 100}

# pycocotools leaves out a true box with a negative area, and matches one with NaN to anything.
_Extent = Annotated[FiniteFloat, Field(ge=0)]
# Some tools write an id as 1 in one list and as "1" in another.
_ImageId = Annotated[int | str, AfterValidator(str)]


class _Image(BaseModel):
    id: _ImageId
    file_name: str


class _Category(BaseModel):
    id: int
    name: str


class _Annotation(BaseModel):
    image_id: _ImageId
    category_id: int
    bbox: tuple[FiniteFloat, FiniteFloat, _Extent, _Extent]
    area: _Extent | None = None
    iscrowd: int = 0


class Annotations(BaseModel):
    images: list[_Image]
    categories: list[_Category]
    annotations: list[_Annotation]

    @classmethod
    def read(cls, path: Path) -> "Annotations":
        try:
            annotations = cls.model_validate(json.loads(read_text(path)))
        except ValidationError as error:
            problem = error.errors()[0]
            place = ".".join(map(str, problem["loc"]))
            raise InvalidInput(
                f"{path}: not COCO annotations: {place} {explain(problem)}"
            ) from None
        except ValueError as error:
            raise InvalidInput(f"{path}: not valid JSON: {error}") from None
        if not annotations.images or not annotations.annotations:
            raise InvalidInput(f"{path}: there are no images or no boxes in it")
        [(image_id, count)] = Counter(image.id for image in annotations.images).most_common(1)
        if count > 1:
            raise InvalidInput(f"{path}: {count} images have the id {image_id}")
        return annotations


@dataclass(frozen=True)
class DetectionScores:
    """AP values from 0 to 1. An AP by size is None if no true box has that size."""

    images: int
    """How many pictures were scored."""
    ap: float | None
    ap50: float | None
    ap75: float | None
    ap_small: float | None
    ap_medium: float | None
    ap_large: float | None
    unmatched_labels: list[str]
    """The detector's labels that the annotations have no class for."""


def score_detections(truth: Annotations, results: Iterable[Detections | None]) -> DetectionScores:
    """`results` match `truth.images`. A failed picture (None) is left out, with its true boxes."""
    with needs_extra("eval"):
        from pycocotools.cocoeval import COCOeval

    categories = {name_key(category.name): category.id for category in truth.categories}
    numbers: dict[int | str, int] = {}
    found, unmatched = [], set()
    for number, (image, result) in enumerate(zip(truth.images, results, strict=True)):
        if result is None:
            continue
        numbers[image.id] = number
        for detection in result.detections:
            x1, y1, x2, y2 = detection.box
            if (category := categories.get(name_key(detection.label))) is None:
                unmatched.add(detection.label)
            else:
                box = {"bbox": [x1, y1, x2 - x1, y2 - y1], "area": None, "score": detection.score}
                found.append(box | {"image_id": number, "category_id": category})
    if not numbers:
        raise InvalidInput("every picture failed, so there is no AP")
    if unmatched and not found:
        raise InvalidInput(
            f"none of the detector's labels ({', '.join(sorted(unmatched)[:5])}…) is a class of "
            "the annotations; classes are matched by name, so set `labels` in the spec"
        )
    true = [
        box.model_dump(mode="json") | {"image_id": numbers[box.image_id]}
        for box in truth.annotations
        if box.image_id in numbers
    ]
    with contextlib.redirect_stdout(io.StringIO()):  # pycocotools prints as it goes.
        evaluation = COCOeval(_indexed(truth, true), _indexed(truth, found), "bbox")
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    ap, ap50, ap75, small, medium, large = (
        None if value < 0 else float(value) for value in evaluation.stats[:6]
    )
    return DetectionScores(len(numbers), ap, ap50, ap75, small, medium, large, sorted(unmatched))


def _indexed(truth: Annotations, boxes: list[dict[str, Any]]) -> Any:
    from pycocotools.coco import COCO

    coco = COCO()
    coco.dataset = {
        "images": [{"id": number} for number in range(len(truth.images))],
        "categories": [category.model_dump() for category in truth.categories],
        # pycocotools takes id 0 for "no match", so ids start at 1 whatever the file says.
        "annotations": [
            box | {"id": number, "area": box["area"] or box["bbox"][2] * box["bbox"][3]}
            for number, box in enumerate(boxes, 1)
        ],
    }
    coco.createIndex()
    return coco
