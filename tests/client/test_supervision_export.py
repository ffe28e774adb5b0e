"""`Detections.to_supervision`, with the real package."""

import sys

import numpy as np
import pytest

from tritonpipe import Detection, Detections, Mask, TritonpipeError

INSIDE = np.zeros((40, 60), bool)
INSIDE[10:30, 20:25] = INSIDE[25:30, 20:50] = True
CAT = Detection("cat", 15, 0.75, (18, 8, 52, 32), Mask.from_array(INSIDE))
DOG = Detection("dog", 16, 0.5, (1, 2, 3.5, 4))


@pytest.fixture
def sv():
    return pytest.importorskip("supervision", reason="needs the supervision extra")


def test_boxes_scores_and_classes_arrive_and_can_be_filtered(sv):
    found = Detections(60, 40, (CAT, DOG)).to_supervision()
    assert isinstance(found, sv.Detections)
    assert found.xyxy.tolist() == [[18, 8, 52, 32], [1, 2, 3.5, 4]]
    assert (found.confidence.tolist(), found.class_id.tolist()) == ([0.75, 0.5], [15, 16])
    assert found[found.confidence < 0.6]["class_name"].tolist() == ["dog"]
    assert found.area.tolist() == [INSIDE.sum(), 0]
    assert Detections(60, 40, (DOG,)).to_supervision().mask is None


def test_its_mask_annotator_paints_the_masks_pixels(sv):
    found = Detections(60, 40, (CAT,)).to_supervision()
    painted = sv.MaskAnnotator().annotate(np.zeros((40, 60, 3), np.uint8), found)
    assert np.array_equal(painted.any(axis=2), INSIDE)


def test_an_empty_result_draws_nothing(sv):
    found = Detections(60, 40, ()).to_supervision()
    assert found.is_empty()
    for annotator in (sv.BoxAnnotator(), sv.LabelAnnotator(), sv.MaskAnnotator()):
        assert not annotator.annotate(np.zeros((40, 60, 3), np.uint8), found).any()


def test_without_the_package_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "supervision", None)
    with pytest.raises(TritonpipeError, match=r"supervision is not installed.*\[supervision\]"):
        Detections(60, 40, ()).to_supervision()
