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

    def along(axis: int) -> tuple[Array, Array, Array]:
        size = predicted[:, axis + 2, None]
        growth = 2 * buffers[:, axis, None] * size
        first, second = size + growth, detected[:, axis + 2] + growth
        shared = (first + second) / 2 - np.abs(predicted[:, axis, None] - detected[:, axis])
        return first, second, np.minimum(np.maximum(shared, 0), np.minimum(first, second))

    width, other_width, shared_width = along(0)
    height, other_height, shared_height = along(1)
    shared = shared_width * shared_height
    union = width * height + other_width * other_height - shared
    overlap: Array = shared / union * shared_height / (height + other_height - shared_height)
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
    offset: Array = np.median(errors, axis=0)

    def fit(errors: Array) -> float:
        return float(np.maximum(1 - np.abs(errors) / predicted[:, 2:], 0).prod(axis=1).sum())

    return offset if fit(errors - offset) > fit(errors) else None
