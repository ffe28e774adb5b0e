import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision import ops

from tests.support.rule import plain_nms
from tritonpipe.vision.nms import iou, nms


def crowd(seed, count, grid):
    """Boxes on a coarse grid, so that ties, exact thresholds and empty boxes are common."""
    rng = np.random.default_rng(seed)
    corners = rng.integers(0, grid, (count, 2))
    boxes = np.hstack([corners, corners + rng.integers(0, grid, (count, 2))]).astype(float)
    return boxes, rng.integers(0, 9, count) / 8, rng.integers(0, 3, count)


crowds = st.builds(crowd, st.integers(0, 2**32), st.integers(0, 400), st.integers(2, 12))
thresholds = st.sampled_from([0, 0.25, 0.3, 0.5, 0.75, 1])


@given(crowds, thresholds, st.integers(1, 500))
def test_nms_follows_the_plain_rule(crowd, threshold, limit):
    boxes, scores, groups = crowd
    rows = list(zip(scores, groups, boxes.tolist(), range(len(boxes)), strict=True))
    expected = [row[3] for row in plain_nms(rows, threshold)][:limit]
    assert nms(boxes, scores, groups, threshold, limit).tolist() == expected


@given(crowds, thresholds)
def test_nms_agrees_with_torchvision(crowd, threshold):
    boxes, _, groups = crowd
    scores = np.random.default_rng(0).permutation(len(boxes)).astype(float)
    expected = ops.batched_nms(*map(torch.tensor, (boxes, scores, groups)), threshold)
    assert nms(boxes, scores, groups, threshold, 1000).tolist() == expected.tolist()


@given(crowds)
def test_iou_agrees_with_torchvision_and_is_zero_for_an_empty_union(crowd):
    boxes = crowd[0][:40]
    expected = ops.box_iou(torch.tensor(boxes), torch.tensor(boxes)).nan_to_num(0)
    assert iou(boxes, boxes) == pytest.approx(expected.numpy())


def test_a_dropped_box_drops_no_other_however_long_the_chain():
    boxes = np.array([[x, 0, x + 10, 10] for x in range(0, 900, 3)], float)
    kept = nms(boxes, -np.arange(300.0), np.zeros(300), 0.5, 1000)
    assert kept.tolist() == list(range(0, 300, 2))
