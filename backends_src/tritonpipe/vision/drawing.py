"""Draws detections on a picture."""

import colorsys
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from tritonpipe.contract.results import Detection
from tritonpipe.contract.tensors import Array

_GOLDEN_RATIO = 0.618034


def colour(class_id: int) -> tuple[int, int, int]:
    """A light colour that is the same in every picture, and far from those of nearby ids."""
    red, green, blue = colorsys.hsv_to_rgb(class_id * _GOLDEN_RATIO % 1, 0.6, 1)
    return round(red * 255), round(green * 255), round(blue * 255)


def annotate(pixels: Array, detections: Sequence[Detection]) -> Array:
    """A copy of RGB pixels [H,W,3] with each box, its label and its score, the best on top."""
    image = Image.fromarray(pixels)
    pen = ImageDraw.Draw(image)
    line = max(2, round(max(image.size) / 400))
    font = ImageFont.load_default(max(12, round(max(image.size) / 48)))

    for found in reversed(detections):
        pen.rectangle(found.box, outline=colour(found.class_id), width=line)
    for found in reversed(detections):
        caption = f"{' '.join(found.label.split())} {found.score:.2f}"
        width = font.getlength(caption) + 2 * line
        height = font.getbbox("Ag")[3] + line
        x = max(0, min(found.box[0], image.width - width))
        y = max(0, found.box[1] - height)
        pen.rectangle((x, y, x + width, y + height), fill=colour(found.class_id))
        pen.text((x + line, y), caption, fill="black", font=font)
    return np.asarray(image)
