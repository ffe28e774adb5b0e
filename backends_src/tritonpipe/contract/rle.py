"""An object's mask, in COCO's compressed run-length encoding (RLE).

COCO numbers a picture's pixels down each column, from the left. It stores the lengths of the runs
that are outside and inside the object in turn. An *edge* is the number of the pixel at which a run
starts. pycocotools has this codec too, but only to and from arrays of the whole picture, which
would cost 50 MB for each object in a 50-megapixel photo.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from tritonpipe.contract.tensors import Array

# A number is written five bits to a character, lowest first, as a signed value.
_BITS, _SIGN, _MORE, _FIRST_CHARACTER = 5, 0x10, 0x20, ord("0")


@dataclass(frozen=True)
class Mask(Mapping[str, Any]):
    """Also a mapping of `size` and `counts`, so `dict(mask)` is what pycocotools takes."""

    size: tuple[int, int]
    """The height and width of the whole picture."""
    counts: str

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        height, width = data["size"]
        if not isinstance(data["counts"], str):
            raise TypeError("expected a mask's counts as text, in COCO's compressed RLE")
        return cls((int(height), int(width)), data["counts"])

    @classmethod
    def from_array(
        cls, array: ArrayLike, size: tuple[int, int] | None = None, top: int = 0, left: int = 0
    ) -> Self:
        """From [H,W] values that are not 0 inside the object.

        With the `size` of a picture, the array is the part of it that starts at `top` and `left`.
        """
        inside = np.asarray(array, bool)
        part_height, part_width = inside.shape
        height, width = size or inside.shape
        if not (0 <= top <= height - part_height and 0 <= left <= width - part_width):
            raise ValueError("the mask does not lie within the picture")
        columns, rows = np.diff(inside.T, prepend=False, append=False).nonzero()
        return cls.from_edges((columns + left) * height + rows + top, (height, width))

    @classmethod
    def from_edges(cls, edges: Array, size: tuple[int, int]) -> Self:
        """From an even number of sorted edges, where two equal ones cancel out."""
        height, width = size
        twice = np.flatnonzero(edges[1:] == edges[:-1])
        edges = np.delete(edges, np.concatenate([twice, twice + 1]))
        runs = np.diff(np.concatenate([[0], edges[edges < height * width], [height * width]]))
        return cls((height, width), _compress(runs))

    def edges(self) -> Array:
        """An even number of them: each run inside the object starts at one and ends at the next."""
        runs = _decompress(self.counts)
        if (runs < 0).any() or runs.sum() != self.size[0] * self.size[1]:
            raise ValueError(f"a mask's counts do not add up to its size, {list(self.size)}")
        return runs[: len(runs) // 2 * 2].cumsum()

    @property
    def area(self) -> int:
        """How many pixels are inside."""
        edges = self.edges()
        return int((edges[1::2] - edges[::2]).sum())

    def to_array(self) -> Array:
        """Booleans [H,W] over the whole picture."""
        return self.sample(np.arange(self.size[0]), np.arange(self.size[1]))

    def sample(self, rows: Array, columns: Array) -> Array:
        """`to_array()[np.ix_(rows, columns)]` for rising `rows`, without the whole array."""
        edge_columns, edge_rows = np.divmod(self.edges(), self.size[0])
        distinct, repeats = np.unique(columns, return_inverse=True)
        # Each edge moves on to the first sampled pixel that does not come before it.
        moved = np.searchsorted(distinct, edge_columns) * len(rows)
        moved += np.searchsorted(rows, edge_rows) * np.isin(edge_columns, distinct)
        runs = np.diff(moved, prepend=0, append=len(distinct) * len(rows))
        inside = np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(len(distinct), len(rows))
        return np.ascontiguousarray(inside[repeats].T)

    def bounds(self) -> tuple[int, int, int, int]:
        """x1, y1, x2, y2 of the smallest box that holds it; all 0 if it is empty."""
        height, edges = self.size[0], self.edges()
        if not len(edges):
            return 0, 0, 0, 0
        (x1, y1), (x2, y2) = np.divmod(edges[::2], height), np.divmod(edges[1::2] - 1, height)
        top, bottom = (0, height) if (x2 > x1).any() else (y1.min(), y2.max() + 1)
        return int(x1[0]), int(top), int(x2[-1]) + 1, int(bottom)

    def __getitem__(self, key: str) -> Any:
        return vars(self)[key]

    def __iter__(self) -> Iterator[str]:
        return iter(vars(self))

    def __len__(self) -> int:
        return len(vars(self))


def _compress(runs: Array) -> str:
    """From the fourth on, a run is written as its difference from the last but one."""
    numbers = runs.astype(np.int64)
    numbers[3:] -= runs[1:-2]
    magnitudes = np.maximum(numbers, ~numbers)
    places = np.arange(int(magnitudes.max()).bit_length() // _BITS + 1)
    more = magnitudes[:, None] >= _SIGN << places * _BITS
    digits = (numbers[:, None] >> places * _BITS) % 2**_BITS + more * _MORE
    used = places <= more.sum(axis=1, keepdims=True)
    return str((digits[used] + _FIRST_CHARACTER).astype(np.uint8).tobytes(), "ascii")


def _decompress(counts: str) -> Array:
    digits = np.frombuffer(counts.encode(), np.uint8).astype(np.int64) - _FIRST_CHARACTER
    if not len(digits) or digits.min() < 0 or digits.max() >= 2 * _MORE or digits[-1] & _MORE:
        raise ValueError("a mask's counts are not in COCO's compressed RLE")
    ends = np.flatnonzero(digits < _MORE) + 1
    lengths = np.diff(ends, prepend=0)
    places = np.arange(len(digits)) - np.repeat(ends - lengths, lengths)
    runs: Array = np.add.reduceat(digits % 2**_BITS << places * _BITS, ends - lengths)
    runs -= (digits[ends - 1] >= _SIGN) * (1 << lengths * _BITS)
    runs[1::2], runs[2::2] = runs[1::2].cumsum(), runs[2::2].cumsum()
    return runs
