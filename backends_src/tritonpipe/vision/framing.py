"""How a picture is resized to a network's input, and how boxes are mapped back to the picture."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tritonpipe.contract.settings import Resize
from tritonpipe.contract.tensors import Array


class Size(NamedTuple):
    height: int
    width: int

    @property
    def area(self) -> int:
        return self.height * self.width

    def __str__(self) -> str:
        return f"{self.width}x{self.height}"


@dataclass(frozen=True)
class Picture:
    pixels: Array
    """RGB [h,w,3], perhaps already shrunk."""
    source: Size
    """The original's size, after any EXIF rotation."""


@dataclass(frozen=True)
class Placement:
    """Where a resized picture lies on the canvas that the network sees."""

    canvas: Size
    resized: Size
    top: int = 0
    left: int = 0

    def to_picture(self, boxes: ArrayLike) -> Array:
        """x1 y1 x2 y2 in canvas pixels, to x1 y1 x2 y2 as fractions of the picture."""
        origin = (self.left, self.top) * 2
        extent = (self.resized.width, self.resized.height) * 2
        return (np.asarray(boxes, np.float64) - origin) / extent


@dataclass(frozen=True)
class PictureSize:
    """The upright picture's size in pixels, which a user's parser gets beside the outputs."""

    height: int
    width: int
    placement: Placement

    def from_input(self, boxes: ArrayLike) -> Array:
        """Boxes [...,4], x1 y1 x2 y2, from pixels of the network's input to the picture's."""
        return self.placement.to_picture(boxes) * ((self.width, self.height) * 2)


@dataclass(frozen=True)
class Framing:
    resize: Resize
    size: Size
    """The network's input size; for shortest-side, the short side and the limit of the long one."""
    antialias: bool
    """Whether shrinking averages (as Pillow does) or samples (as OpenCV and TensorFlow do)."""
    centred: bool = True
    """Whether a letterbox pads on both sides, or only at the right and bottom as YOLOX's does."""

    def place(self, source: Size) -> Placement:
        if self.resize == "stretch":
            return Placement(self.size, self.size)
        if self.resize == "shortest-side":
            resized = _by_shortest_side(source, *self.size)
            return Placement(resized, resized)
        scale = min(self.size.height / source.height, self.size.width / source.width)
        if not self.centred:  # YOLOX also rounds down.
            return Placement(self.size, Size(*(max(1, int(side * scale)) for side in source)))
        resized = Size(*(max(1, round(side * scale)) for side in source))
        top = (self.size.height - resized.height) // 2
        left = (self.size.width - resized.width) // 2
        return Placement(self.size, resized, top, left)

    def needed(self, source: Size) -> Size:
        """The size at which to send a picture to the network: shrunk, but never enlarged."""
        return Size(*map(min, source, self.place(source).resized))


def _by_shortest_side(source: Size, shortest: int, longest: int) -> Size:
    # The rounding is transformers': one pixel more or less changes DETR's answer.
    short, long = sorted(source)
    exact = longest * short / long if long / short * shortest > longest else shortest
    if round(exact) == short:
        return source
    short, long = max(1, round(exact)), int(exact * long / short)
    return Size(long, short) if source.width < source.height else Size(short, long)
