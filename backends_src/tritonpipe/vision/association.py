"""Pairs the boxes that tracks predict with detected ones. Boxes are centre x, y, width, height."""

import numpy as np

from tritonpipe.contract.tensors import Array

_MIN_WITNESSES = 3
"""Fewer objects than this can't tell the camera's motion from their own."""
_MAX_HEIGHT_RATIO = 1.3
_MIN_WITNESS_OVERLAP = 0.2


def buffered_iou(predicted: Array, detected: Array, buffers: Array) -> Array:
    """The overlap [N,M], from 0 to 1, of boxes [N,4] and [M,4] of positive size.

    Both boxes of a pair first grow on each side by `buffers` [N,2] times the predicted box's width
    and height, so that a near miss still counts (C-BIoU). Their IoU is multiplied by that of their
    heights alone, which tells near objects from far ones (Hybrid-SORT).
    """
    # x and y are the first axis of each array below, and the pairs are the other two.
    first = np.ascontiguousarray(predicted.T, np.float32)[:, :, None]
    second = np.ascontiguousarray(detected.T, np.float32)[:, None]
    growth = 2 * np.ascontiguousarray(buffers.T, np.float32)[:, :, None] * first[2:]
    sides, other_sides = first[2:] + growth, second[2:] + growth
    both = sides + other_sides
    shared = np.maximum(both / 2 - np.abs(first[:2] - second[:2]), 0)
    shared = np.minimum(shared, np.minimum(sides, other_sides))
    area = shared[0] * shared[1]
    union = sides[0] * sides[1] + other_sides[0] * other_sides[1] - area
    overlap: Array = area / union * shared[1] / (both[1] - shared[1])
    return overlap


def assign(gains: Array) -> tuple[Array, Array]:
    """The rows and columns of the one-to-one pairs whose positive gains have the largest sum."""
    from scipy.optimize import linear_sum_assignment  # Slow to import, and no stage needs it.

    rows, columns = linear_sum_assignment(np.maximum(gains, 0), maximize=True)
    good = gains[rows, columns] > 0
    return rows[good], columns[good]


def camera_shift(predicted: Array, detected: Array) -> Array | None:
    """The x, y offset from their predictions that most boxes share, if it makes them fit better."""
    if min(len(predicted), len(detected)) < _MIN_WITNESSES:
        return None
    ratio = predicted[:, 3, None] / detected[:, 3]
    alike = (ratio < _MAX_HEIGHT_RATIO) & (ratio > 1 / _MAX_HEIGHT_RATIO)
    nearness = buffered_iou(predicted, detected, np.ones((len(predicted), 2)))
    rows, columns = assign(nearness * alike - _MIN_WITNESS_OVERLAP)
    if len(rows) < _MIN_WITNESSES:
        return None
    predicted, detected = predicted[rows], detected[columns]
    errors = detected[:, :2] - predicted[:, :2]
    ranked = np.sort(errors, axis=0)  # np.median is far slower on so few.
    offset: Array = (ranked[len(rows) // 2] + ranked[(len(rows) - 1) // 2]) / 2

    def fit(errors: Array) -> float:
        return float(np.maximum(1 - np.abs(errors) / predicted[:, 2:], 0).prod(axis=1).sum())

    return offset if fit(errors - offset) > fit(errors) else None
