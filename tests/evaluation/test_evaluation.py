"""Scores whose right values follow from counting."""

import json

import pytest

from tritonpipe import Classification, Detection, Detections, InvalidInput, LabelScore
from tritonpipe.evaluation.accuracy import score_classifications
from tritonpipe.evaluation.coco import Annotations, score_detections

HIT = Detections(99, 99, (Detection("cat", 0, 0.9, (10, 10, 50, 50)),))
NOTHING = Detections(99, 99, ())


def annotations(tmp_path, ids, **changes):
    """One cat in each image, just where `HIT` has it."""
    box = {"category_id": 1, "bbox": [10, 10, 40, 40]} | changes
    content = {
        "images": [{"id": n, "file_name": f"{n}.jpg"} for n in ids],
        "categories": [{"id": 1, "name": "cat"}],
        "annotations": [{"image_id": n} | box for n in ids],
    }
    (tmp_path / "a.json").write_text(json.dumps(content))
    return Annotations.read(tmp_path / "a.json")


def test_a_picture_that_failed_is_left_out_and_an_empty_one_is_not(tmp_path):
    truth = annotations(tmp_path, range(4))
    scores = score_detections(truth, [None, HIT, None, HIT])
    assert (scores.images, scores.ap) == (2, pytest.approx(1))
    scores = score_detections(truth, [NOTHING, HIT, NOTHING, HIT])
    # Precision is 1 at the 51 of COCO's 101 levels of recall that go up to a half.
    assert (scores.images, scores.ap) == (4, pytest.approx(51 / 101))
    with pytest.raises(InvalidInput, match="every picture failed"):
        score_detections(truth, [None] * 4)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"bbox": [float("nan"), 0, 1, 1]}, r"annotations\.0\.bbox\.0 expected a finite"),
        ({"bbox": [0, 0, "NaN", 1]}, r"bbox\.2 expected a finite"),
        ({"bbox": [0, 0, 1, float("inf")]}, r"bbox\.3 expected a finite"),
        ({"bbox": [0, 0, -5, 1]}, r"bbox\.2 expected greater than or equal to 0"),
        ({"area": float("nan")}, "area expected a finite"),
        ({"area": -1}, "area expected greater"),
    ],
)
def test_a_box_that_cannot_be_is_refused(tmp_path, changes, message):
    with pytest.raises(InvalidInput, match=message):
        annotations(tmp_path, [1], **changes)


def test_an_id_may_be_a_number_here_and_a_text_there(tmp_path):
    assert score_detections(annotations(tmp_path, [7], image_id="7"), [HIT]).ap == pytest.approx(1)


def test_two_images_may_not_share_an_id(tmp_path):
    with pytest.raises(InvalidInput, match="2 images have the id 7"):
        annotations(tmp_path, [7, 8, 7])


def test_a_text_that_failed_is_left_out():
    yes = Classification((LabelScore("yes", 0.9),), truncated=False)
    scores = score_classifications(["no", "yes"], [1, 1, 0], [yes, None, yes])
    assert (scores.total, scores.correct, scores.accuracy) == (2, 1, 0.5)
    with pytest.raises(InvalidInput, match="every text failed"):
        score_classifications(["no", "yes"], [1], [None])
