"""Greedy non-maximum suppression, with no Python loop over boxes."""

from collections.abc import Iterator

import numpy as np

from tritonpipe.contract.tensors import Array

_BLOCK = 128
_LATER = np.triu(np.ones((_BLOCK, _BLOCK), bool), 1)


def iou(first: Array, second: Array) -> Array:
    """Intersection over union [N,M] of x1 y1 x2 y2 boxes [N,4] and [M,4]; 0 for an empty union."""
    ax1, ay1, ax2, ay2 = first.T[:, :, None]
    bx1, by1, bx2, by2 = np.ascontiguousarray(second.T)
    width = np.maximum(np.minimum(ax2, bx2) - np.maximum(ax1, bx1), 0)
    height = np.maximum(np.minimum(ay2, by2) - np.maximum(ay1, by1), 0)
    shared = width * height
    union = (ax2 - ax1) * (ay2 - ay1) + (bx2 - bx1) * (by2 - by1) - shared
    ratio: Array = np.divide(shared, union, out=np.zeros_like(shared), where=union > 0)
    return ratio


def nms(boxes: Array, scores: Array, groups: Array, threshold: float, limit: int) -> Array:
    """Indices of the `limit` best boxes that survive, by falling score, ties in input order.

    A box is dropped if its IoU with a better, kept box of its group is strictly greater than
    `threshold`. `boxes` is [N,4] floats, x1 y1 x2 y2.
    """
    order = np.argsort(-scores, kind="stable")
    if threshold >= 1 or len(order) < 2:
        return order[:limit]

    def overlaps(better: Array, worse: Array) -> Array:
        same_group: Array = groups[better, None] == groups[worse]
        return same_group & (iou(boxes[better], boxes[worse]) > threshold)

    def survivors(block: Array, rivals: Array) -> Array:
        if len(rivals):
            block = block[~overlaps(rivals, block).any(axis=0)]
        drops = overlaps(block, block) & _LATER[: len(block), : len(block)]
        stay: Array = block[_survivors(drops)]
        return stay

    kept = order[:0]
    if min(limit, len(order)) ** 2 <= len(order) * _BLOCK:
        # Few are wanted: go by score, and stop when there are enough.
        for block in _blocks(order):
            kept = np.concatenate([kept, survivors(block, kept)])
            if len(kept) >= limit:
                break
        return kept[:limit]

    # Many are wanted: go group by group, so that a box meets only those of its own group.
    stays = np.zeros(len(order), bool)
    for block in _blocks(order[np.argsort(groups[order], kind="stable")]):
        rivals = kept[groups[kept] == groups[block[0]]]
        kept = np.concatenate([rivals, survivors(block, rivals)])
        stays[kept] = True
    by_score: Array = order[stays[order]]
    return by_score[:limit]


def _blocks(indices: Array) -> Iterator[Array]:
    return (indices[start : start + _BLOCK] for start in range(0, len(indices), _BLOCK))


def _survivors(drops: Array) -> Array:
    """Which boxes stay, where `drops[i, j]` says that box i, if it stays, drops the later box j.

    Each round settles at least one more box, and a fixed point is the greedy answer.
    """
    stays: Array = ~drops.any(axis=0)
    while not np.array_equal(stays, settled := np.logical_not(drops[stays].any(axis=0))):
        stays = settled
    return stays
