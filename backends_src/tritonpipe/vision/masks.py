"""Makes each detection's mask from the prototypes that YOLO's segmentation networks give.

A mask's logits are its coefficients times the prototypes. They are cut from the letterbox, resized
bilinearly to the picture, cropped to the box, and kept where they are above 0.

The resized logits are never made. Between two cells they are linear, so the outline is found by
solving for 0 in the cells that it crosses. The work grows with the outline, not with the picture.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from tritonpipe.contract.rle import Mask
from tritonpipe.contract.tensors import Array
from tritonpipe.errors import InvalidInput
from tritonpipe.vision.framing import Placement, Size

MAX_MASK_RUNS = 2**23
"""The most runs in all the masks of one request."""


@dataclass(frozen=True)
class MaskParts:
    """What one picture's masks are made from."""

    coefficients: Array
    """[N,K], a row for each row of the SSD layers."""
    prototypes: Array
    """[K,h,w], over the whole canvas."""
    placement: Placement

    def in_16_bits(self) -> "MaskParts":
        """A copy of half the size: each prototype in whole steps, which the coefficients undo."""
        peaks = np.maximum(self.prototypes.max((1, 2)), -self.prototypes.min((1, 2)))
        steps = np.maximum(peaks / np.iinfo(np.int16).max, np.finfo(np.float32).tiny)
        whole = np.rint(self.prototypes / steps[:, None, None]).astype(np.int16, order="C")
        return MaskParts(self.coefficients * steps, whole, self.placement)


@dataclass(frozen=True)
class _Taps:
    """A linear resize along one axis: result i lies `share[i]` of the way from `low[i]` on."""

    low: Array
    share: Array

    @classmethod
    def of(cls, results: Array, source_length: int, result_length: int) -> Self:
        """For some results of a resize that lines up the outer edges, as OpenCV's and torch's."""
        places = ((results + 0.5) * (source_length / result_length) - 0.5).clip(
            0, source_length - 1
        )
        low = places.astype(np.intp)
        return cls(low, (places - low).astype(np.float32))

    def __getitem__(self, chosen: Array) -> Self:
        return type(self)(self.low[chosen], self.share[chosen])

    @property
    def span(self) -> slice:
        """The sources that it reads. The last may be one beyond the end, with a share of 0."""
        return slice(self.low[0], self.low[-1] + 2)

    def resize(self, rows: Array) -> Array:
        """Along the first axis of `rows`, which are those of `span`."""
        low, share = self.low - self.low[0], self.share[:, None]
        resized: Array = rows[low] * (1 - share) + rows.take(low + 1, 0, mode="clip") * share
        return resized


class MaskMaker:
    """Makes the masks of one request, up to `MAX_MASK_RUNS`."""

    def __init__(self) -> None:
        self._runs_left = MAX_MASK_RUNS

    def __call__(self, parts: MaskParts, row: int, box_xyxy: Array, picture: Size) -> Mask | None:
        """The mask of one row of the layers, or None if it has no pixel.

        A pixel is in the box if x1 <= its column < x2 and y1 <= its row < y2.
        """
        # Boxes travel as FP32 fractions, which can leave a whole number a hair too large.
        left, top, right, bottom = map(math.ceil, box_xyxy * (1 - 2**-23))
        rows = np.arange(top, min(bottom, picture.height))
        columns = np.arange(left, min(right, picture.width))
        if not len(rows) or not len(columns):
            return None
        placement = _on_whole_cells(parts.placement, Size(*parts.prototypes.shape[1:]))
        down = _Taps.of(rows, placement.resized.height, picture.height)
        across = _Taps.of(columns, placement.resized.width, picture.width)
        logits = _logits(parts, row, placement, down.span, across.span)

        # The first and last row of pixels in each cell. The logits are linear between them.
        # The rows above the first cell's centre, where they are constant, count as another cell.
        changes = np.diff(2 * down.low + (down.share > 0), prepend=-1, append=-1) != 0
        knots = np.flatnonzero(changes[:-1] | changes[1:])
        column, edge_row = self._outline(down[knots].resize(logits), rows[knots], across)
        edges = np.sort(columns[column] * picture.height + edge_row)
        return Mask.from_edges(edges, picture) if len(edges) else None

    def _outline(self, logits: Array, rows: Array, across: _Taps) -> tuple[Array, Array]:
        """The box's column and the picture's row of each pixel that differs from the one above.

        `logits` has a row for each of `rows`, and a column for each cell of `across.span`.
        """
        # A row outside the object above the box and one below it close every run.
        rows = np.concatenate([rows[:1] - 1, rows, rows[-1:] + 1])
        padded = np.full((len(rows), logits.shape[1] + 1), -1, np.float32)
        padded[1:-1, :-1], padded[1:-1, -1] = logits, logits[:, -1]

        inside = padded > 0
        corners = inside[:-1, :-1], inside[1:, :-1], inside[:-1, 1:], inside[1:, 1:]
        crossed = np.logical_or.reduce(corners) & ~np.logical_and.reduce(corners)
        knot, cell = np.divmod(np.flatnonzero(crossed), crossed.shape[1])

        # Each crossed cell stands for all the columns of pixels in it.
        widths = np.bincount(across.low - across.low[0], minlength=crossed.shape[1])
        first, count = (widths.cumsum() - widths)[cell], widths[cell]
        self._check_room(int(count.sum()))
        column = np.arange(count.sum()) + np.repeat(first - (count.cumsum() - count), count)
        knot, cell, share = np.repeat(knot, count), np.repeat(cell, count), across.share[column]
        upper, lower = (
            padded[at, cell] * (1 - share) + padded[at, cell + 1] * share for at in (knot, knot + 1)
        )
        flips = np.flatnonzero((upper > 0) != (lower > 0))
        self._runs_left -= len(flips)
        upper, lower, knot = upper[flips], lower[flips], knot[flips]
        gap = rows[knot + 1] - rows[knot]
        zero = gap * (upper / (upper - lower))
        steps = np.where(upper > 0, np.ceil(zero), np.floor(zero) + 1).clip(1, gap)
        return column[flips], rows[knot] + steps.astype(np.int64)

    def _check_room(self, runs: int) -> None:
        if runs > self._runs_left:
            raise InvalidInput(
                f"the request's masks would pass the limit of {MAX_MASK_RUNS} runs; "
                "lower top_k, raise score_threshold, or send fewer or smaller pictures"
            )


def _on_whole_cells(placement: Placement, grid: Size) -> Placement:
    """The placement on the coarsest enlargement of `grid` where the padding is whole cells."""
    lengths = (*placement.canvas, *placement.resized, placement.top, placement.left)
    cell = math.gcd(max(1, placement.canvas.width // grid.width), *lengths)
    canvas_height, canvas_width, height, width, top, left = (length // cell for length in lengths)
    return Placement(Size(canvas_height, canvas_width), Size(height, width), top, left)


def _logits(parts: MaskParts, row: int, placement: Placement, rows: slice, columns: slice) -> Array:
    """A window of one mask's logits, in the cells of `placement`, counted from the picture's."""
    _, height, width = parts.prototypes.shape
    on_canvas = np.arange(placement.resized.height)[rows] + placement.top
    down = _Taps.of(on_canvas, height, placement.canvas.height)
    on_canvas = np.arange(placement.resized.width)[columns] + placement.left
    across = _Taps.of(on_canvas, width, placement.canvas.width)
    # Not matmul, whose BLAS threads would take the network's cores.
    window = parts.prototypes[:, down.span, across.span]
    logits = np.einsum("k,khw->wh", parts.coefficients[row], window)
    return down.resize(np.ascontiguousarray(across.resize(logits).T))
