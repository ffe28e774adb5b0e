import numpy as np
import pytest

from tritonpipe import Detection
from tritonpipe.video.banner import Banner
from tritonpipe.video.job import VideoFrame
from tritonpipe.vision.drawing import annotate, colour

FOUND = [("person", 1), ("Car", 3), ("car", 3), ("truck", 8), ("traffic light", 10)]
FRAME = VideoFrame(
    *(640, 480, tuple(Detection(*named, 0.9, (1, 1, 9, 9)) for named in FOUND)),
    *(7, 0.28, True, np.zeros(0)),
)


@pytest.mark.parametrize(
    ("count", "expected"),
    [
        (None, ["persons 1", "vehicles 3"]),
        ("car, Traffic_Light,8,dog", ["car 2", "Traffic_Light 1", "8 1", "dog 0"]),
        (["vehicles", 1], ["vehicles 3", "1 1"]),
        ("", []),
    ],
)
def test_the_banner_counts_the_chosen_classes(count, expected):
    assert Banner(count).phrases(FRAME) == ["frame 7", "objects 5", *expected]


def test_a_box_is_outlined_in_its_colour_on_a_copy():
    pixels = np.zeros((200, 300, 3), np.uint8)
    drawn = annotate(pixels, [Detection("cat", 17, 0.9, (50, 80, 250, 180))])
    edges = [drawn[130, 50], drawn[130, 250], drawn[80, 200], drawn[180, 200]]
    assert {tuple(edge) for edge in edges} == {colour(17)}
    assert not drawn[90:170, 60:240].any()
    assert not pixels.any()


@pytest.mark.parametrize("shape", [(1, 1), (20, 900), (900, 20), (90, 121), (2160, 3840)])
def test_any_label_and_box_can_be_drawn_at_any_size(shape):
    boxes = [(0, 0, *shape[::-1]), (*shape[::-1], *shape[::-1]), (0, 0, 0, 0)]
    found = [Detection("猫\n" + "long " * 40, 2, 1.0, box) for box in boxes]
    drawn = annotate(np.full((*shape, 3), 128, np.uint8), found, Banner(None).phrases(FRAME))
    assert drawn.shape == (*shape, 3)
    assert (drawn != 128).any()
