"""Masks from prototypes, against resizing the whole of the logits with torch."""

import tracemalloc

import numpy as np
import pytest
import torch
from pycocotools import mask as coco
from torch.nn.functional import interpolate

from tritonpipe import Detection, InvalidInput, Mask
from tritonpipe.vision.drawing import annotate, colour
from tritonpipe.vision.framing import Framing, Size
from tritonpipe.vision.masks import MaskMaker, MaskParts
from tritonpipe.vision.ssd import Layers, Rule, parse

LETTERBOX = Framing("letterbox", Size(64, 96), antialias=False)


def noise_parts(picture, count=1):
    random = np.random.default_rng(0)
    coefficients, prototypes = random.normal(size=(count, 5)), random.normal(size=(5, 16, 24))
    return MaskParts(
        coefficients.astype(np.float32), prototypes.astype(np.float32), LETTERBOX.place(picture)
    )


def whole_logits(parts, row, picture, enlarge):
    logits = torch.tensor(np.tensordot(parts.coefficients[row], parts.prototypes, 1))[None, None]
    logits = interpolate(logits, scale_factor=enlarge, mode="bilinear")
    place = parts.placement
    top, left, height, width = (n * enlarge // 4 for n in (place.top, place.left, *place.resized))
    cut = logits[..., top : top + height, left : left + width]
    return interpolate(cut, tuple(picture), mode="bilinear")[0, 0].numpy()


@pytest.mark.parametrize(
    ("picture", "enlarge"),
    [
        (Size(64, 96), 1),
        (Size(480, 960), 1),
        (Size(600, 960), 2),
        (Size(777, 391), 1),
        (Size(777, 411), 4),
        (Size(9, 14), 4),
        (Size(1, 700), 4),
        (Size(500, 1), 4),
    ],
)
def test_a_mask_is_the_resized_logits_above_zero_within_the_box(picture, enlarge):
    """`enlarge` is the least that puts the letterbox's padding on whole cells."""
    parts, sides = noise_parts(picture, 20), np.array(picture[::-1])
    corners = np.sort(np.random.default_rng(1).uniform(-0.2, 1.2, (20, 2, 2)), axis=1).clip(0, 1)
    rows, columns, inside = *np.ogrid[: picture.height, : picture.width], 0
    for row, box in enumerate((corners * sides).reshape(-1, 4)):
        logits = whole_logits(parts, row, picture, enlarge)
        in_box = (box[0] <= columns) & (columns < box[2]) & (box[1] <= rows) & (rows < box[3])
        mask = MaskMaker()(parts, row, box, picture)
        made = coco.decode(mask) if mask else np.zeros(picture)
        assert np.abs(logits[made != (in_box & (logits > 0))]).max(initial=0) < 1e-3
        assert mask is None or (made.any() and mask == Mask.from_array(made))
        inside += made.sum()
    assert inside


def test_a_mask_on_fifty_megapixels_takes_memory_by_its_outline():
    picture = Size(6000, 9000)
    prototypes = -np.ones((1, 16, 24), np.float32)
    prototypes[:, :8] = 1
    parts = MaskParts(np.ones((1, 1), np.float32), prototypes, LETTERBOX.place(picture))
    tracemalloc.start()
    mask = MaskMaker()(parts, 0, np.array([0, 0, 9000, 6000.0]), picture)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (coco.area(mask), *coco.toBbox(mask)) == (3000 * 9000, 0, 0, 9000, 3000)
    assert peak < picture.area / 10


def test_the_masks_of_one_request_have_a_limit(monkeypatch):
    monkeypatch.setattr("tritonpipe.vision.masks.MAX_MASK_RUNS", 5000)
    make, picture = MaskMaker(), Size(64, 96)
    arguments = noise_parts(picture), 0, np.array([0, 0, 96, 64.0]), picture
    assert make(*arguments)
    with pytest.raises(InvalidInput, match="limit of 5000 runs; lower top_k"):
        for _ in range(10):
            make(*arguments)


def test_parsing_says_which_rows_survived():
    boxes = np.array([[0, 0, 1, 1], [0, 0, 0, 0], [0, 0, 0.5, 0.5], [0, 0, 1, 1], [0, 0, 1, 0.9]])
    layers = Layers(5, np.array([0.1, 0.9, 0.6, 0.7, 0.8]), np.zeros(5), boxes)
    assert parse(layers, Size(10, 10), Rule(1, 0.5, 0.5, 9)).rows.tolist() == [4, 2]


@pytest.mark.parametrize(("clip_before_nms", "count"), [(True, 1), (False, 2)])
def test_nms_can_compare_boxes_before_they_are_clipped(clip_before_nms, count):
    layers = Layers(2, np.array([0.9, 0.8]), np.zeros(2), np.array([[0, 0, 1, 1], [0, 0, 1, 3]]))
    found = parse(layers, Size(10, 10), Rule(1, 0.5, 0.5, 9, clip_before_nms=clip_before_nms))
    assert found.boxes_xyxy.tolist() == [[0, 0, 10, 10]] * count


@pytest.mark.parametrize("scale", [0.5, 1, 2])
def test_a_mask_is_drawn_half_transparent_at_any_size(scale):
    def pattern(scale):
        inside = np.zeros((int(200 * scale), int(300 * scale)), bool)
        for x1, y1, x2, y2 in (np.array([[40, 100, 80, 180], [60, 140, 200, 180]]) * scale).astype(
            int
        ):
            inside[y1:y2, x1:x2] = True
        return inside

    pixels = np.full((*pattern(scale).shape, 3), 40, np.uint8)
    box = tuple(scale * value for value in (20, 60, 280, 190))
    plain = annotate(pixels, [Detection("cat", 3, 0.9, box)])
    drawn = annotate(pixels, [Detection("cat", 3, 0.9, box, Mask.from_array(pattern(1)))])
    assert np.array_equal((drawn != plain).any(axis=2), pattern(scale))
    assert np.abs(drawn[pattern(scale)] - (np.array(colour(3)) + 40) / 2).max() <= 0.5
