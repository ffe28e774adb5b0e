import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from transformers.image_transforms import get_size_with_aspect_ratio
from transformers.image_utils import get_image_size_for_max_height_width
from transformers.models.yolos.image_processing_yolos import get_size_with_aspect_ratio_yolos

from tritonpipe.vision.framing import Framing, Size

sizes = st.builds(Size, st.integers(1, 5000), st.integers(1, 5000))


@given(sizes)
def test_shortest_side_rounds_as_transformers_does(size):
    expected = [max(1, side) for side in get_size_with_aspect_ratio(size, 800, 1333)]
    assert list(Framing("shortest-side", Size(800, 1333), True).place(size).resized) == expected


@given(sizes, st.sampled_from(["stretch", "letterbox", "shortest-side"]))
def test_a_picture_is_never_enlarged_on_its_way_to_the_network(size, resize):
    needed = Framing(resize, Size(300, 500), False).needed(size)
    assert 1 <= needed.height <= min(size.height, 500)
    assert 1 <= needed.width <= min(size.width, 500)


def test_a_letterbox_is_centred_and_undone():
    placement = Framing("letterbox", Size(640, 640), False).place(Size(100, 400))
    assert (placement.resized, placement.top, placement.left) == ((160, 640), 240, 0)
    assert placement.to_picture([160, 280, 640, 400]) == pytest.approx([0.25, 0.25, 1, 1])


def test_a_letterbox_that_is_not_centred_starts_at_the_corner_and_rounds_down():
    placement = Framing("letterbox", Size(416, 416), False, centred=False).place(Size(427, 640))
    assert (placement.resized, placement.top, placement.left) == ((277, 416), 0, 0)


@given(sizes)
@example(Size(901, 540))
def test_multiples_of_16_round_as_yolos_does(size):
    expected = [max(16, side) for side in get_size_with_aspect_ratio_yolos(size, 800, 900)]
    framing = Framing("shortest-side", Size(800, 900), True, multiple=16)
    assert list(framing.place(size).resized) == expected


@given(sizes)
def test_fit_rounds_as_transformers_does(size):
    expected = [max(1, side) for side in get_image_size_for_max_height_width(size, 480, 600)]
    placement = Framing("fit", Size(480, 600), True, pad_size=Size(512, 608)).place(size)
    assert (list(placement.resized), placement.canvas) == (expected, (512, 608))
