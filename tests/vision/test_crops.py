import pytest

from tritonpipe import Detection
from tritonpipe.contract.settings import CropRule
from tritonpipe.vision.crops import choose, window
from tritonpipe.vision.drawing import caption
from tritonpipe.vision.framing import Size


@pytest.mark.parametrize(
    ("box", "margin", "rows", "columns"),
    [
        ((10.4, 20.6, 30.6, 40.4), 0, (21, 40), (10, 31)),
        ((10, 20, 30, 30), 0.5, (15, 35), (0, 40)),
        ((60, 30, 100, 50), 1, (10, 50), (20, 100)),
        ((99.8, 3.1, 100, 3.2), 0, (3, 4), (99, 100)),
    ],
)
def test_a_window_is_within_the_picture_and_never_empty(box, margin, rows, columns):
    assert window(box, margin, Size(50, 100)) == (slice(*rows), slice(*columns))


def test_max_crops_counts_only_the_boxes_that_qualify():
    rows = [(1, 0.5, 10), (1, 0.9, 9), (2, 0.9, 10), (1, 0.7, 10), (1, 0.6, 10)]
    found = [Detection("", class_id, score, (0, 0, 50, side)) for class_id, score, side in rows]
    assert choose(found, CropRule(min_side=10, max_crops=2), {1}) == ([3, 4], 1)


def test_a_caption_has_the_track_and_each_attributes_label():
    attributes = {"breed": {"label": "tabby, tabby cat", "score": 0.7}, "look": {"embedding": [1]}}
    found = Detection("cat", 0, 0.9, (0, 0, 1, 1), attributes=attributes, track_id=3)
    assert caption(found) == "#3 cat 0.90 | tabby 0.70"
