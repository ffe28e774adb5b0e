"""What each of a model's inputs can take, and an example of it."""

import math
import re
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from tritonpipe.console.model import EXAMPLE_MASK, ServedModel
from tritonpipe.contract import tensors as t
from tritonpipe.contract.tensors import Tensor
from tritonpipe.errors import ConfigError
from tritonpipe.samples import sample_photos
from tritonpipe.tasks.text import TextTask, text_tasks

_PICTURE_NAME = re.compile(r"image|img|picture|photo|jpe?g|png|frame|pixel", re.IGNORECASE)
_CHANNELS = (3, 1)
_SMALLEST_SIDE = 8
_MOST_EXAMPLE_NUMBERS = 32


class Kind(StrEnum):
    TEXT = "text"
    NUMBERS = "numbers"
    FILE = "picture file"
    BASE64 = "picture as base64"
    RGB = "picture, 0 to 255"
    BGR = "picture, BGR"
    UNIT = "picture, 0 to 1"
    IMAGENET = "picture, ImageNet"

    @property
    def is_picture(self) -> bool:
        return self not in (Kind.TEXT, Kind.NUMBERS)


@dataclass(frozen=True)
class Entry:
    """What one field holds."""

    kind: Kind
    text: str = ""
    file: Path | None = None


@dataclass(frozen=True)
class Layout:
    """How a tensor holds a picture. A side of -1 is free."""

    height: int
    width: int
    channels: int
    channels_first: bool

    def shape(self, rank: int, height: int, width: int) -> tuple[int, ...]:
        sides = (height, width)
        own = (self.channels, *sides) if self.channels_first else (*sides, self.channels)
        return ((1,) * rank + own)[-rank:]


def layout_of(dims: tuple[int, ...]) -> Layout | None:
    def sides(height: int, width: int) -> bool:
        return all(side == -1 or side >= _SMALLEST_SIDE for side in (height, width))

    if len(dims) < 3 or any(dim not in (-1, 1) for dim in dims[:-3]):
        return None
    first, middle, last = dims[-3:]
    if last in _CHANNELS and sides(first, middle):
        return Layout(first, middle, last, channels_first=False)
    if first in _CHANNELS and sides(middle, last):
        return Layout(middle, last, first, channels_first=True)
    if first == -1 and min(middle, last) >= _SMALLEST_SIDE and len(dims) == 3:
        return Layout(middle, last, 1, channels_first=True)  # A batch of grey pictures.
    return None


def kinds_of(tensor: Tensor, model: ServedModel, binary: bool) -> tuple[Kind, ...]:
    """What the input's type allows, the likeliest first."""
    if model.text_task and tensor.name in (t.TEXT.name, t.TEXT_PAIR.name):
        return (Kind.TEXT,)
    named = bool(_PICTURE_NAME.search(tensor.name))
    single = all(dim in (-1, 1) for dim in tensor.dims)
    if tensor.datatype == "BYTES":
        files = (Kind.BASE64, Kind.FILE) if model.takes_base64 else (Kind.FILE, Kind.BASE64)
        usable = [kind for kind in files if single and (binary or kind is Kind.BASE64)]
        return (*usable, Kind.TEXT) if named else (Kind.TEXT, *usable)

    layout = layout_of(tensor.dims)
    if layout and tensor.datatype not in ("BOOL", "INT8"):
        bgr = model.bgr or "bgr" in tensor.name.lower()
        pixels = (Kind.BGR, Kind.RGB) if bgr else (Kind.RGB, Kind.BGR)
        pictures = (Kind.UNIT, Kind.IMAGENET, *pixels) if "INT" not in tensor.datatype else pixels
        if layout.channels == 3:
            return (*pictures, Kind.NUMBERS)
        greys = [kind for kind in pictures if kind in (Kind.UNIT, Kind.RGB)]
        likely = named or len(tensor.dims) > 3
        return (*greys, Kind.NUMBERS) if likely else (Kind.NUMBERS, *greys)
    if tensor.datatype == "UINT8" and single and tensor.dims[-1:] == (-1,):
        # An encoded file, as DALI takes it. Our own flat pictures are decoded already.
        likely = named and tensor.name != t.PICTURE.name
        return (Kind.FILE, Kind.NUMBERS) if likely else (Kind.NUMBERS, Kind.FILE)
    return (Kind.NUMBERS,)


def example_photos() -> list[Path]:
    """None on an install that lacks them."""
    with suppress(ConfigError):
        return [photo for photo in sample_photos() if photo.is_file()]
    return []


def example_options(model: ServedModel) -> dict[str, str]:
    needed = model.text_task.example_options if model.text_task else {}
    return {name: value for name, value in needed.items() if name not in model.settings}


def example(tensor: Tensor, model: ServedModel, kind: Kind, turn: int = 0) -> Entry:
    """Each turn gives another picture or sentence."""
    task = model.text_task or text_tasks().get(model.task, TextTask)
    if tensor.name == t.TEXT_PAIR.name:
        return Entry(kind, task.example_pairs[turn % len(task.example_pairs)])
    if tensor in model.spare_inputs:
        return Entry(kind)
    if kind.is_picture:
        photos = example_photos()
        return Entry(kind, file=photos[turn % len(photos)] if photos else None)
    count = math.prod(map(abs, tensor.dims))
    if kind is Kind.TEXT:
        mask = model.settled.mask_token or EXAMPLE_MASK
        sentences = [sentence.replace(EXAMPLE_MASK, mask) for sentence in task.examples]
        lines = (sentences[(turn + line) % len(sentences)] for line in range(count))
        return Entry(kind, "\n".join(lines))
    one = "true" if tensor.datatype == "BOOL" else "1"
    return Entry(kind, ", ".join([one] * (count if count <= _MOST_EXAMPLE_NUMBERS else 1)))
