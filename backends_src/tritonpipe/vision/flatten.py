"""A decoded image of any mode as 8-bit RGB over white. A large one is converted in strips.

Strips give the same pixels as converting the whole image and then shrinking it, without the
several full-size copies that this takes.
"""

import mmap
from collections.abc import Iterator

import cv2
import numpy as np
from PIL import Image

from tritonpipe.contract.tensors import Array
from tritonpipe.vision.framing import Size

_STRIP_PIXELS = 2**19


def to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I") or image.mode == "F":
        image = _deep_grey(image)
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def _deep_grey(image: Image.Image) -> Image.Image:
    """Scale 16-bit or floating-point grey to 8 bits, where Pillow would clip it."""
    values = np.asarray(image)
    white = 1.0 if image.mode == "F" else 65535.0
    grey = np.nan_to_num(values.astype(np.float32) * (255 / white)).round().clip(0, 255)
    if "transparency" in image.info:
        grey[values == image.info["transparency"]] = 255
    return Image.fromarray(grey.astype(np.uint8))


def averaged_in_strips(
    image: Image.Image, size: Size, resample: Image.Resampling = Image.Resampling.BILINEAR
) -> Array:
    """RGB [h,w,3], as Pillow's resize gives it."""
    width, height = image.size
    # Pillow resizes along one axis and then the other, and rounds in between. This is its order.
    if height - size.height > 2 * (width - size.width):
        halfway = Image.new("RGB", (width, size.height))
        for left, right in _strips(0, width, height):
            strip = to_rgb(image.crop((left, 0, right, height)))
            halfway.paste(strip.resize((strip.width, size.height), resample), (left, 0))
    else:
        halfway = Image.new("RGB", (size.width, height))
        for top, bottom in _strips(0, height, width):
            strip = to_rgb(image.crop((0, top, width, bottom)))
            halfway.paste(strip.resize((size.width, strip.height), resample), (0, top))
    return np.asarray(halfway.resize((size.width, size.height), resample))


def sampled_in_strips(image: Image.Image, size: Size) -> Array:
    """RGB [h,w,3], as OpenCV's linear resize gives it. Only the rows it reads are converted."""
    width, height = image.size
    # A mapping takes memory only where it is used. numpy would ask for huge pages, and use it all.
    pixels = np.frombuffer(mmap.mmap(-1, height * width * 3), np.uint8).reshape(height, width, 3)
    for first, after in _sampled_rows(height, size.height):
        for top, bottom in _strips(first, after, width):
            pixels[top:bottom] = np.asarray(to_rgb(image.crop((0, top, width, bottom))))
    if size == (height, width):
        return pixels
    return cv2.resize(pixels, (size.width, size.height), interpolation=cv2.INTER_LINEAR)


def _sampled_rows(height: int, new_height: int) -> list[list[int]]:
    """The first row of each run that a linear resize reads, and the row after its last."""
    above = np.floor((np.arange(new_height) + 0.5) * height / new_height - 0.5).astype(int)
    read = np.zeros(height, bool)
    # Two rows for each new one, and one more each way for OpenCV's rounding.
    read[(above[:, None] + [-1, 0, 1, 2]).clip(0, height - 1)] = True
    edges = np.flatnonzero(np.diff(read, prepend=False, append=False))
    runs: list[list[int]] = edges.reshape(-1, 2).tolist()
    return runs


def _strips(start: int, stop: int, line_pixels: int) -> Iterator[tuple[int, int]]:
    step = max(1, _STRIP_PIXELS // line_pixels)
    return ((first, min(first + step, stop)) for first in range(start, stop, step))
