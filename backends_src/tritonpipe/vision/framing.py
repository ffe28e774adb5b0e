"""How a picture is resized to a network's input, and how boxes are mapped back to the picture."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from tritonpipe.contract.settings import Resize
from tritonpipe.contract.tensors import Array


class Size(NamedTuple):
    height: int
    width: int

    @classmethod
    def of(cls, sides: Sequence[int]) -> Self:
        """From a setting that gives a height and a width, or one side of a square."""
        return cls(sides[0], sides[-1])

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
    resize: Resize | Literal["fit"]
    """`fit` is transformers' `max_height` and `max_width`: a letterbox's size, with no bars."""
    size: Size
    """The network's input size; for shortest-side, the short side and the limit of the long one."""
    antialias: bool
    """Whether shrinking averages (as Pillow does) or samples (as OpenCV and TensorFlow do)."""
    centred: bool = True
    """Whether a letterbox pads on both sides, or only at the right and bottom as YOLOX's does."""
    multiple: int = 1
    """For shortest-side: both sides are rounded down to a multiple of this, as YOLOS's are."""
    pad_size: Size | None = None
    """The size to which transformers pads at the right and bottom, with zeros once normalised."""

    @classmethod
    def from_fields(cls, fields: dict[str, Any]) -> Self:
        """The reverse of `vars`, after a trip through JSON. A newer server's fields are skipped."""
        known = {name: fields[name] for name in cls.__dataclass_fields__ if name in fields}
        known |= {name: Size(*value) for name, value in known.items() if isinstance(value, list)}
        return cls(**known)

    @property
    def fixed_canvas(self) -> Size | None:
        """The size of the network's input, unless it follows each picture's shape."""
        return self.pad_size or (None if self.resize in ("shortest-side", "fit") else self.size)

    def place(self, source: Size) -> Placement:
        if self.resize == "letterbox":
            return self._letterbox(source)
        if self.resize == "shortest-side":
            resized = _by_shortest_side(source, *self.size, self.multiple)
        else:
            resized = _fitted(source, self.size, int) if self.resize == "fit" else self.size
        return Placement(Size(*map(max, resized, self.pad_size or resized)), resized)

    def _letterbox(self, source: Size) -> Placement:
        if not self.centred:  # YOLOX also rounds down.
            return Placement(self.size, _fitted(source, self.size, int))
        resized = _fitted(source, self.size, round)
        top = (self.size.height - resized.height) // 2
        left = (self.size.width - resized.width) // 2
        return Placement(self.size, resized, top, left)

    def needed(self, source: Size) -> Size:
        """The size at which to send a picture to the network: shrunk, but never enlarged."""
        return Size(*map(min, source, self.place(source).resized))


def _fitted(source: Size, limit: Size, rounding: Callable[[float], int]) -> Size:
    scale = min(limit.height / source.height, limit.width / source.width)
    return Size(*(max(1, rounding(side * scale)) for side in source))


def _by_shortest_side(source: Size, shortest: int, longest: int, multiple: int) -> Size:
    # The rounding is transformers': one pixel more or less changes DETR's answer.
    short, long = sorted(source)
    exact = longest * short / long if long / short * shortest > longest else shortest
    portrait = source.width < source.height
    # A picture whose short side is right keeps its long side too, but for a portrait in YOLOS.
    if round(exact) != short or (portrait and multiple > 1):
        short, long = round(exact), int(exact * long / short)
    short, long = (max(multiple, side - side % multiple) for side in (short, long))
    return Size(long, short) if portrait else Size(short, long)
