"""Plans the overlapping windows in which a model reads a long text, and joins what it gives."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np

from tritonpipe.contract.tensors import Array


def window_overlap(size: int) -> int:
    """The tokens that two neighbours share, for windows of up to `size`."""
    return size // 4


def most_tokens(windows: int, size: int) -> int:
    """The tokens that so many windows can cover."""
    return windows * (size - window_overlap(size)) + window_overlap(size)


def plan_windows(words: Sequence[int | None], size: int) -> list[slice]:
    """The fewest windows of up to `size` tokens that cover a text, all of about one length.

    `words` says which word each token is part of. An edge inside a word moves a little way into
    the overlap, since a model has never seen a text that begins with half a word.
    """
    overlap = window_overlap(size)
    span, reach = len(words) - overlap, overlap // 4
    count = max(1, -(-span // (size - overlap)))

    def between_words(edge: int, direction: int) -> int:
        if edge in (0, len(words)):
            return edge
        near = range(edge, edge + direction * (reach + 1), direction)
        return next((place for place in near if words[place - 1] != words[place]), edge)

    return [
        slice(
            between_words(span * index // count, +1),
            between_words(span * (index + 1) // count + overlap, -1),
        )
        for index in range(count)
    ]


def stitch(values: Array, offsets: Array, own: Array) -> tuple[Array, Array]:
    """One row of `values` [T,C] and of `offsets` [T,2] for each token of a text, in order.

    They come by window, as [S,L,C] and [S,L,2], and `own` [S,L] marks the text's tokens. One
    window hands over to the next where the two agree best, so that no span is torn in two.
    """
    by_window = [(v[mask], o[mask]) for v, o, mask in zip(values, offsets, own, strict=True)]
    if len(by_window) == 1:
        return by_window[0]
    found = (_seam(*left, *right) for left, right in pairwise(by_window))
    seams = [*accumulate(found, max, initial=0), np.inf]
    kept = own.copy()
    for mask, starts, (first, after) in zip(kept, offsets[..., 0], pairwise(seams), strict=True):
        mask &= (first <= starts) & (starts < after)
    return values[kept], offsets[kept]


def _seam(left: Array, left_offsets: Array, right: Array, right_offsets: Array) -> int:
    """The offset at which the right window takes over, in the middle half of their overlap."""
    if not len(right):
        return 0
    shared = min(int((left_offsets[:, 0] >= right_offsets[0, 0]).sum()), len(right) - 1)
    if not shared:
        return int(right_offsets[0, 0])
    differences = np.abs(left[-shared:] - right[:shared]).max(axis=1)
    margin = shared // 4
    return int(right_offsets[margin + differences[margin : shared - margin].argmin() + 1, 0])
