"""The RLE codec, against pycocotools."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from pycocotools import mask as coco

from tritonpipe import Detection, Detections, Mask
from tritonpipe.contract.results import to_json

MASKS = arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=40))


def by_pycocotools(array):
    return Mask(array.shape, coco.encode(np.asfortranarray(array, np.uint8))["counts"].decode())


@given(MASKS)
def test_a_mask_is_written_and_read_as_pycocotools_does(array):
    mask = by_pycocotools(array)
    assert Mask.from_array(array) == mask
    assert mask.to_array().dtype == bool
    assert np.array_equal(mask.to_array(), array)
    x, y, width, height = coco.toBbox(mask)
    assert (mask.area, mask.bounds()) == (array.sum(), (x, y, x + width, y + height))


@given(MASKS, st.data())
def test_a_sample_is_that_of_the_whole_array(array, data):
    rows, columns = (
        np.array(sorted(data.draw(st.lists(st.integers(0, side - 1)))), int) for side in array.shape
    )
    assert np.array_equal(by_pycocotools(array).sample(rows, columns), array[np.ix_(rows, columns)])


def test_a_part_of_a_large_picture_gives_the_counts_of_the_whole():
    part = np.random.default_rng(0).random((50, 70)) > 0.7
    whole = np.zeros((2000, 3000), bool)
    whole[1950:, 2100:2170] = part
    assert Mask.from_array(part, whole.shape, 1950, 2100) == by_pycocotools(whole)
    with pytest.raises(ValueError, match="does not lie within"):
        Mask.from_array(part, whole.shape, 1951, 2100)


@pytest.mark.parametrize("counts", ["", "5", "é", "1 2", "1P", "7O"])
def test_counts_that_are_not_of_the_picture_are_refused(counts):
    with pytest.raises(ValueError, match="a mask's counts"):
        Mask((2, 3), counts).to_array()


def test_only_a_detection_with_a_mask_has_the_key():
    plain = Detection("cat", 1, 0.5, (0, 0, 2, 2))
    found = Detections(3, 2, (plain, Detection("dog", 2, 0.4, plain.box, Mask((2, 3), "123"))))
    first, second = json.loads(to_json(found))["detections"]
    assert list(first) == ["label", "class_id", "score", "box"]
    assert second["mask"] == {"size": [2, 3], "counts": "123"}
    assert Detections.from_json(to_json(found)) == found
    assert len({*found.detections}) == 2
