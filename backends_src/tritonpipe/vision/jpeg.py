"""Decodes a JPEG file in OpenCV, and mends one that lacks only its end marker."""

import hashlib
import io
import random
import re

import cv2
import numpy as np
from PIL import Image

from tritonpipe.contract.tensors import Array

_START, _END = b"\xff\xd8", b"\xff\xd9"
_SCAN = 0xFFDA
_HUFFMAN_FRAMES = (0xFFC0, 0xFFC1, 0xFFC2)  # Baseline, extended and progressive.
_COEFFICIENTS = 64
# Within a scan's data, FF 00 stands for the byte FF, and FF D0 to FF D7 are restart markers.
_SEGMENT_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")
_RESTART_MARKER = re.compile(rb"\xff[\xd0-\xd7]")
_NOISE = bytes(random.Random(0).choices(range(0xFF), k=512))


def stored_pixels(file: bytes) -> Array | None:
    """A colour JPEG's pixels, as Pillow gives them but with two copies fewer.

    None if the file is damaged, or may be cut short.
    """
    if not file.endswith(_END):  # OpenCV would fill in the rest, and say nothing.
        return None
    flags = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION
    return cv2.imdecode(np.frombuffer(file, np.uint8), flags)


def with_end_marker(file: bytes) -> bytes | None:
    """The mended file, if it is a JPEG that lacks nothing but its end marker. Otherwise None.

    libjpeg makes up whatever is missing before an end marker. So the file is also decoded with
    noise before the marker: only a decoder that has run out of real data reads the noise.
    """
    body = file.removesuffix(b"\xff")  # Half of the marker may be there.
    if not body.startswith(_START) or (last_scan := _last_scan(body)) is None:
        return None
    # A scan that is cut just before a restart marker goes on only after that marker.
    restart = bytes([0xFF, 0xD0 + len(_RESTART_MARKER.findall(last_scan)) % 8])
    endings = (_END, _NOISE + restart + _NOISE + _END)
    return body + _END if len({_pixel_digest(body + end) for end in endings}) == 1 else None


def _last_scan(file: bytes) -> bytes | None:
    """The data of the scan in which the file stops. None if the picture needs a later scan."""
    unsent: set[tuple[int, int]] | None = None  # Pairs of a component and a coefficient.
    position, marker = len(_START), None
    while found := _SEGMENT_MARKER.search(file, position):
        marker, start = int.from_bytes(found[0]), found.end()
        position = start + int.from_bytes(file[start : start + 2])
        if found[0] == _END or position > len(file):
            return None
        header = file[start + 2 : position]
        if marker in _HUFFMAN_FRAMES:
            unsent = {(c, k) for c in header[6::3] for k in range(_COEFFICIENTS)}
        elif marker == _SCAN and unsent and len(header) > 3:
            first, last, precision = header[-3:]
            if precision & 0x0F == 0:  # A progressive scan may leave the low bits for later.
                unsent -= {(c, k) for c in header[1:-3:2] for k in range(first, last + 1)}
    return file[position:] if marker == _SCAN and unsent == set() else None


def _pixel_digest(file: bytes) -> bytes:
    with Image.open(io.BytesIO(file), formats=["JPEG"]) as image:
        return hashlib.sha256(image.tobytes()).digest()
