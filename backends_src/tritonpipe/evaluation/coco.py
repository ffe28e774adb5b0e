"""COCO's box AP and mask AP for a served detector."""

import contextlib
import io
import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, Field, FiniteFloat, TypeAdapter, ValidationError

from tritonpipe.client.options import DetectOptions
from tritonpipe.contract.results import Detections
from tritonpipe.contract.rle import Mask
from tritonpipe.contract.values import explain
from tritonpipe.errors import InvalidInput, blame, needs_extra
from tritonpipe.tasks.task import MALFORMED
from tritonpipe.textfile import read_text
from tritonpipe.vision.framing import Size
from tritonpipe.vision.labels import name_key

OPTIONS: DetectOptions = {"score_threshold": 0, "top_k": 100}

# pycocotools leaves out a true box with a negative area, and matches one with NaN to anything.
_Extent = Annotated[FiniteFloat, Field(ge=0)]
# Some tools write an id as 1 in one list and as "1" in another.
_ImageId = Annotated[int | str, AfterValidator(str)]
# pycocotools takes memory for each pixel along a polygon's sides.
_POLYGONS = TypeAdapter(list[list[Annotated[FiniteFloat, Field(ge=-1e6, le=1e6)]]])
_Ap = float | None
_Aps = tuple[_Ap, _Ap, _Ap, _Ap, _Ap, _Ap]


class _Image(BaseModel):
    id: _ImageId
    file_name: str
    # Read only for masks, as `segmentation` is, so that neither can stand in the way of box AP.
    height: Any = None
    width: Any = None


class _Category(BaseModel):
    id: int
    name: str


class _Annotation(BaseModel):
    image_id: _ImageId
    category_id: int
    bbox: tuple[FiniteFloat, FiniteFloat, _Extent, _Extent]
    area: _Extent | None = None
    iscrowd: int = 0
    segmentation: Any = None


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


@dataclass(frozen=True)
class SegmentationScores(DetectionScores):
    """For a detector that gives masks. The inherited APs are those of its boxes."""

    mask_ap: float | None = None
    mask_ap50: float | None = None
    mask_ap75: float | None = None
    mask_ap_small: float | None = None
    mask_ap_medium: float | None = None
    mask_ap_large: float | None = None
    no_mask_ap: str | None = None
    """What keeps the annotations from giving a mask AP, if anything does."""


def score_detections(truth: Annotations, results: Iterable[Detections | None]) -> DetectionScores:
    """`results` match `truth.images`. A failed picture (None) is left out, with its true boxes."""
    with needs_extra("eval"):
        import pycocotools  # noqa: F401  Missed now, and not after every picture has been sent.

    categories = {name_key(category.name): category.id for category in truth.categories}
    numbers: dict[int | str, int] = {}
    sizes: dict[int, tuple[int, int]] = {}
    found: list[dict[str, Any]] = []
    unmatched = set()
    for number, (image, result) in enumerate(zip(truth.images, results, strict=True)):
        if result is None:
            continue
        numbers[image.id], sizes[number] = number, (result.height, result.width)
        for detection in result.detections:
            x1, y1, x2, y2 = detection.box
            if (category := categories.get(name_key(detection.label))) is None:
                unmatched.add(detection.label)
            else:
                box = {"bbox": [x1, y1, x2 - x1, y2 - y1], "area": None, "score": detection.score}
                place = {"image_id": number, "category_id": category}
                found.append({**box, **place, "segmentation": detection.mask})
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
    scores = DetectionScores(len(numbers), *_aps(truth, true, found, "bbox"), sorted(unmatched))
    if not (masked := [item for item in found if item["segmentation"]]):
        return scores
    try:
        for item in true:
            image, size = truth.images[item["image_id"]], sizes[item["image_id"]]
            with blame(image.file_name):
                item["segmentation"] = _true_mask(item["segmentation"], image, size)
    except InvalidInput as error:
        return SegmentationScores(**vars(scores), no_mask_ap=str(error))
    for item in masked:
        item.update(area=item["segmentation"].area, segmentation=dict(item["segmentation"]))
    values: tuple[Any, ...] = (*vars(scores).values(), *_aps(truth, true, masked, "segm"))
    return SegmentationScores(*values)


def _true_mask(segmentation: Any, image: _Image, size: tuple[int, int]) -> dict[str, Any]:
    """Any of COCO's three forms as compressed RLE. pycocotools' C code checks none of them."""
    from pycocotools import mask as rle

    if not segmentation:
        raise InvalidInput("an annotation has no segmentation")
    try:
        if isinstance(segmentation, list):
            stated = (image.height or size[0], image.width or size[1])
            # pycocotools would take two points for a box.
            polygons = [p for p in _POLYGONS.validate_python(segmentation) if len(p) >= 6]
            if not polygons:
                raise ValueError
            segmentation = rle.merge(rle.frPyObjects(polygons, *size))
        else:
            stated = tuple(segmentation["size"])
            if isinstance(segmentation["counts"], list):
                segmentation = rle.frPyObjects(segmentation, *stated)
        if tuple(map(int, stated)) != size:
            raise InvalidInput(f"it is annotated as {Size(*stated)}, but is {Size(*size)}")
        counts = segmentation["counts"]
        mask = Mask(size, counts if isinstance(counts, str) else counts.decode())
        mask.edges()
    except (*MALFORMED, AttributeError, OverflowError):
        raise InvalidInput("a segmentation is neither polygons nor COCO's RLE") from None
    return dict(mask)


def _aps(
    truth: Annotations, true: list[dict[str, Any]], found: list[dict[str, Any]], iou_type: str
) -> _Aps:
    from pycocotools.cocoeval import COCOeval

    with contextlib.redirect_stdout(io.StringIO()):  # pycocotools prints as it goes.
        evaluation = COCOeval(_indexed(truth, true), _indexed(truth, found), iou_type)
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    ap, ap50, ap75, small, medium, large = (
        None if value < 0 else float(value) for value in evaluation.stats[:6]
    )
    return ap, ap50, ap75, small, medium, large


def _indexed(truth: Annotations, boxes: list[dict[str, Any]]) -> Any:
    from pycocotools.coco import COCO

    coco = COCO()
    coco.dataset = {
        # pycocotools looks up a size for each mask, but uses it only for polygons.
        "images": [{"id": number, "height": 0, "width": 0} for number in range(len(truth.images))],
        "categories": [category.model_dump() for category in truth.categories],
        # pycocotools takes id 0 for "no match", so ids start at 1 whatever the file says.
        "annotations": [
            box | {"id": number, "area": box["area"] or box["bbox"][2] * box["bbox"][3]}
            for number, box in enumerate(boxes, 1)
        ],
    }
    coco.createIndex()
    return coco
