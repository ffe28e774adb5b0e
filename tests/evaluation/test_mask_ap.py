"""Mask APs whose right values follow from counting."""

import json

import numpy as np
import pytest
from pycocotools import mask as coco

from tritonpipe import Detection, Detections, Mask
from tritonpipe.evaluation.coco import Annotations, score_detections

SQUARE = [[10, 10, 50, 10, 50, 50, 10, 50]]
RUNS = {"size": [60, 99], "counts": [610, *[40, 20] * 39, 40, 10 + 49 * 60]}
COMPRESSED = RUNS | {"counts": coco.frPyObjects(RUNS, 60, 99)["counts"].decode()}


def scores(tmp_path, segmentation, rows=40, **image):
    """A square cat with the right box, and a mask that has `rows` of its 40 rows."""
    box = {"image_id": 1, "category_id": 1, "bbox": [10, 10, 40, 40], "segmentation": segmentation}
    content = {
        "images": [{"id": 1, "file_name": "1.jpg", **image}],
        "categories": [{"id": 1, "name": "cat"}],
        "annotations": [box],
    }
    (tmp_path / "a.json").write_text(json.dumps(content))
    mask = Mask.from_array(np.ones((rows, 40)), (60, 99), 10, 10) if rows else None
    found = Detections(99, 60, (Detection("cat", 0, 0.9, (10, 10, 50, 50), mask),))
    return score_detections(Annotations.read(tmp_path / "a.json"), [found])


@pytest.mark.parametrize("segmentation", [SQUARE, RUNS, COMPRESSED])
def test_masks_are_scored_apart_from_their_boxes(tmp_path, segmentation):
    assert scores(tmp_path, segmentation).mask_ap == pytest.approx(1)
    # An IoU of 27/40 passes four of the ten thresholds from 0.5 to 0.95.
    part = scores(tmp_path, segmentation, rows=27)
    assert (part.ap, part.mask_ap, part.mask_ap50, part.mask_ap75) == pytest.approx((1, 0.4, 1, 0))


def test_a_detector_without_masks_has_no_keys_for_them(tmp_path):
    assert not [name for name in vars(scores(tmp_path, "anything", rows=0)) if "mask" in name]


@pytest.mark.parametrize(
    ("segmentation", "image", "reason"),
    [
        ([], {}, "1.jpg: an annotation has no segmentation"),
        (SQUARE, {"height": 99, "width": 60}, "annotated as 60x99, but is 99x60"),
        ([[1, 2]], {}, "neither polygons nor"),
        ([[0, 0, 1e12, 0, 5, 5]], {}, "neither polygons nor"),
        (RUNS | {"counts": [5, 5]}, {}, "neither polygons nor"),
        ("square", {}, "neither polygons nor"),
    ],
)
def test_annotations_without_usable_masks_still_give_box_ap(tmp_path, segmentation, image, reason):
    found = scores(tmp_path, segmentation, **image)
    assert (found.ap, found.mask_ap) == (pytest.approx(1), None)
    assert reason in found.no_mask_ap
