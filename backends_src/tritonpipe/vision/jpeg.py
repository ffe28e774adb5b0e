"""A short cut for everyday JPEG files, past Pillow's header parser and two copies of the pixels."""

import struct

import cv2
import numpy as np

from tritonpipe.contract.tensors import Array
from tritonpipe.vision.framing import Size

_START, _END = b"\xff\xd8", b"\xff\xd9"
_BASELINE_FRAME, _SCAN = 0xFFC0, 0xFFDA
# Tables, JFIF, a colour profile and comments. EXIF and XMP are not here: they may turn a picture.
_HARMLESS = frozenset({0xFFC4, 0xFFDB, 0xFFDD, 0xFFE0, 0xFFE2, 0xFFFE})
_MOST_SEGMENTS = 32


def plain_size(file: bytes) -> Size | None:
    """The size of an upright 8-bit colour JPEG. None for any other file, and in any doubt."""
    if not (file.startswith(_START) and file.endswith(_END)):
        return None
    size, position = None, len(_START)
    for _ in range(_MOST_SEGMENTS):
        if position + 10 > len(file):
            break
        marker, length, bits, height, width, channels = struct.unpack_from(
            ">HHBHHB", file, position
        )
        if marker == _SCAN:
            return size
        if marker == _BASELINE_FRAME and not size and (bits, channels) == (8, 3) and height * width:
            size = Size(height, width)
        elif marker not in _HARMLESS:
            break
        position += 2 + length
    return None


def stored_pixels(file: bytes) -> Array | None:
    """A colour JPEG's, the same as Pillow's. None if it is damaged, or may be cut short."""
    if not file.endswith(_END):  # OpenCV would fill in the rest, and say nothing.
        return None
    flags = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION
    return cv2.imdecode(np.frombuffer(file, np.uint8), flags)
