"""How a picture becomes the input of a classifier: it is resized, and its middle is cut out."""

import math
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from PIL import Image

from tritonpipe.contract.settings import Resample
from tritonpipe.contract.tensors import Array
from tritonpipe.vision.framing import Picture, Size

Fit = Literal["stretch", "short-side", "cover", "contain"]
"""How a picture is resized to a box. `short-side` and `cover` fill the box and keep the picture's
proportions; the first rounds down and is for squares. `contain` puts the whole picture inside."""

# Of a picture that would be enlarged to more than this many crops, only the crop is computed.
_MOST_CROPS = 16


@dataclass(frozen=True)
class CenterCrop:
    size: Size
    """The network's input."""
    box: Size
    """What the picture is resized to before the crop."""
    fit: Fit
    resample: Resample
    rounds_down: bool = False
    """Where an odd margin puts the crop: transformers rounds down, torchvision to even."""
    fill: tuple[int, ...] = (0, 0, 0)
    """The colour of any part of the crop that lies outside the picture."""
    crop_pct: float | None = None
    """The model's own figure for `size` over `box`, if it states one."""

    @classmethod
    def by_fraction(
        cls, size: Size, crop_pct: float, fit: Fit, resample: Resample, *, rounds_down: bool = False
    ) -> Self:
        """A crop that takes `crop_pct` of each side of the box."""
        box = Size(*(math.floor(side / crop_pct) for side in size))
        if fit in ("short-side", "cover"):
            fit = "short-side" if box.height == box.width else "cover"
        return cls(size, box, fit, resample, rounds_down, crop_pct=crop_pct)

    def __str__(self) -> str:
        resize = f"{self.resample} {self.fit} {self.box}"
        whole = self.fit == "stretch" and self.box == self.size
        return resize if whole else f"{resize}, center crop {self.size}"

    def resized(self, source: Size) -> Size:
        if self.fit == "stretch":
            return self.box
        if self.fit == "short-side":
            short = self.box.height
            long = int(short * max(source) / min(source))
            return Size(long, short) if source.width <= source.height else Size(short, long)
        ratios = source.height / self.box.height, source.width / self.box.width
        ratio = min(ratios) if self.fit == "cover" else max(ratios)
        return Size(*(max(1, round(side / ratio)) for side in source))

    def needed(self, source: Size) -> Size:
        """The size at which `apply` needs a picture: shrunk, but never enlarged."""
        return Size(*map(min, source, self.resized(source)))

    def apply(self, picture: Picture) -> Array:
        """RGB [H,W,3] of `size`, from a picture that may already be shrunk to what is `needed`."""
        resized = self.resized(picture.source)
        rows, columns = map(self._kept, resized, self.size)
        pixels = self._window(picture.pixels, resized, rows, columns)
        if pixels.shape[:2] == self.size:
            return np.array(pixels)  # A view would keep the whole picture in memory.
        canvas = np.full((*self.size, 3), self.fill, np.uint8)
        height, width = pixels.shape[:2]
        top, left = (self.size.height - height) // 2, (self.size.width - width) // 2
        canvas[top : top + height, left : left + width] = pixels
        return canvas

    def _kept(self, side: int, crop: int) -> slice:
        margin = max(0, side - crop)
        start = margin // 2 if self.rounds_down else round(margin / 2)
        return slice(start, start + min(side, crop))

    def _window(self, pixels: Array, resized: Size, rows: slice, columns: slice) -> Array:
        """Those rows and columns of the pixels as they would be after resizing."""
        if pixels.shape[:2] == resized:
            return pixels[rows, columns]
        resample = Image.Resampling[self.resample.upper()]
        if resized.area <= _MOST_CROPS * self.size.area:
            whole = Image.fromarray(pixels).resize((resized.width, resized.height), resample)
            return np.asarray(whole)[rows, columns]
        near_rows, top, bottom = _source_span(rows, pixels.shape[0], resized.height)
        near_columns, left, right = _source_span(columns, pixels.shape[1], resized.width)
        wanted = columns.stop - columns.start, rows.stop - rows.start
        near = Image.fromarray(pixels[near_rows, near_columns])
        return np.asarray(near.resize(wanted, resample, (left, top, right, bottom)))


def _source_span(kept: slice, side: int, resized: int) -> tuple[slice, float, float]:
    """The pixels that a filter reads for `kept`, and where `kept` starts and ends among them.

    Pillow takes the two ends in single precision, which is too coarse far along a long side.
    """
    start, stop = kept.start * side / resized, kept.stop * side / resized
    reach = math.ceil(4 * max(1, side / resized))  # Lanczos, the widest filter, reaches 3.
    first = max(0, int(start) - reach)
    return slice(first, int(stop) + reach + 1), start - first, stop - first
