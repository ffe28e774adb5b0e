"""Draws detections on a picture."""

import colorsys
from collections.abc import Sequence
from functools import lru_cache

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from tritonpipe.contract.results import Detection
from tritonpipe.contract.rle import Mask
from tritonpipe.contract.tensors import Array

Colour = tuple[int, int, int]

_GOLDEN_RATIO = 0.618034
_BLACK, _WHITE = (0, 0, 0), (255, 255, 255)
_SMALLEST_TEXT = 8


def colour(class_id: int) -> Colour:
    """A light colour that is the same in every picture, and far from those of nearby ids."""
    red, green, blue = colorsys.hsv_to_rgb(class_id * _GOLDEN_RATIO % 1, 0.6, 1)
    return round(red * 255), round(green * 255), round(blue * 255)


def annotate(pixels: Array, detections: Sequence[Detection], banner: Sequence[str] = ()) -> Array:
    """A copy of RGB pixels [H,W,3] with each mask, box, label and score, the best on top.

    The phrases of `banner` go in the top left corner, on as many lines as they need.
    """
    canvas = outlined(pixels, detections)
    width, text_size = canvas.shape[1], _text_size(canvas)
    below_banner = 0
    for words in _wrapped(banner, text_size, width):
        text_image = _text_image(words, text_size, width, _WHITE, _BLACK)
        _paste(canvas, text_image, 0, below_banner)
        below_banner += len(text_image)
    for found in reversed(detections):
        text_image = _text_image(caption(found), text_size, width, _BLACK, colour(found.class_id))
        x = max(0, min(round(found.box[0]), width - text_image.shape[1]))
        _paste(canvas, text_image, x, max(below_banner, round(found.box[1]) - len(text_image)))
    return canvas


def outlined(pixels: Array, detections: Sequence[Detection]) -> Array:
    """A copy of RGB pixels [H,W,3] with each mask and box, and no text."""
    canvas = pixels.copy()
    line = max(2, round(max(canvas.shape[:2]) / 400))
    for found in reversed(detections):
        if found.mask:
            _tint(canvas, found.mask, colour(found.class_id))
    for found in reversed(detections):
        _outline(canvas, found, line)
    return canvas


def draw_text(canvas: Array, text: str, x: int, y: int, background: Colour) -> None:
    """One line of text with its top left corner at x, y, or as near to there as fits."""
    height, width = canvas.shape[:2]
    text_image = _text_image(" ".join(text.split()), _text_size(canvas), width, _BLACK, background)
    x, y = min(x, width - text_image.shape[1]), min(y, height - len(text_image))
    _paste(canvas, text_image, max(0, x), max(0, y))


def _text_size(canvas: Array) -> int:
    height, width = canvas.shape[:2]
    return max(12, round(int(max(height, width)) / 48))


def caption(found: Detection) -> str:
    """Such as "#3 dog 0.91 | beagle 0.74": the track, the label, then each attribute's label."""
    track = "" if found.track_id is None else f"#{found.track_id} "
    # ImageNet's labels list synonyms after a comma.
    more = (f"{a.label.split(', ')[0]} {a.score:.2f}" for a in found.attribute_labels().values())
    return " ".join(" | ".join([f"{track}{found.label} {found.score:.2f}", *more]).split())


def _tint(canvas: Array, mask: Mask, tint: Colour) -> None:
    """Blend a colour into the mask's pixels. The canvas may show the picture at another size."""
    x1, y1, x2, y2 = mask.bounds()
    rows, columns = (
        (2 * np.arange(shown) + 1) * side // (2 * shown)
        for shown, side in zip(canvas.shape, mask.size, strict=False)
    )
    down, across = slice(*rows.searchsorted([y1, y2])), slice(*columns.searchsorted([x1, x2]))
    if (region := canvas[down, across]).size:
        halfway = np.column_stack([np.eye(3), tint]) / 2
        inside = mask.sample(rows[down], columns[across])
        cv2.copyTo(cv2.transform(region, halfway), inside.view(np.uint8), region)


def _outline(canvas: Array, found: Detection, line: int) -> None:
    x1, y1, x2, y2 = (max(0, round(value)) for value in found.box)
    box = canvas[y1 : y2 + 1, x1 : x2 + 1]
    box[:line] = box[-line:] = box[:, :line] = box[:, -line:] = colour(found.class_id)


def _wrapped(phrases: Sequence[str], size: int, width: int) -> list[str]:
    lines: list[str] = []
    for phrase in phrases:
        if lines and _width(longer := f"{lines[-1]}    {phrase}", size) <= width:
            lines[-1] = longer
        else:
            lines.append(phrase)
    return lines


@lru_cache(maxsize=128)  # Rendering text is the slowest step, and videos repeat it.
def _text_image(text: str, size: int, widest: int, foreground: Colour, background: Colour) -> Array:
    """Text on a solid background, in a smaller font if it would be too wide."""
    size = max(_SMALLEST_TEXT, min(size, size * widest // _width(text, size)))
    text_image = Image.new("RGB", (min(widest, _width(text, size)), round(size * 1.3)), background)
    ImageDraw.Draw(text_image).text((size // 4, 0), text, fill=foreground, font=_font(size))
    return np.asarray(text_image)


def _width(text: str, size: int) -> int:
    return round(_font(size).getlength(text)) + size // 2


@lru_cache(maxsize=16)
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)


def _paste(canvas: Array, text_image: Array, x: int, y: int) -> None:
    place = canvas[y : y + text_image.shape[0], x : x + text_image.shape[1]]
    place[:] = text_image[: place.shape[0], : place.shape[1]]
