"""Image files to RGB pixels, as a viewer shows them."""

import base64
import binascii
import io
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from tritonpipe.contract.settings import Resample
from tritonpipe.contract.tensors import Array
from tritonpipe.errors import InvalidInput, gist
from tritonpipe.vision import jpeg
from tritonpipe.vision.flatten import averaged_in_strips, sampled_in_strips, to_rgb
from tritonpipe.vision.framing import Framing, Picture, Size

# Named one by one because some of Pillow's other readers run outside programs.
FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "GIF", "BMP", "AVIF", "HEIF", "PPM")
_PILLOW_FORMATS = tuple(name for name in FORMATS if name != "HEIF")
_HEIF = re.compile(rb".{4}ftyp(he[iv][cxms]|m[is]f1)", re.DOTALL)
_WEBP_ANIMATION_FLAG = 0x02

_DATA_URI = re.compile(rb"\s*data:[^,]{0,200};base64,", re.IGNORECASE)
_BASE64 = re.compile(rb"(?!P\d\s)[A-Za-z0-9+/_=\s-]+")  # A PPM header is text too.
_FROM_URL_SAFE = bytes.maketrans(b"-_", b"+/")

# A larger image is converted to RGB in strips.
_WHOLE_PIXELS = 2**22


@dataclass(frozen=True)
class Filter:
    """How a picture is shrunk."""

    resample: Resample | None
    """One of Pillow's filters, or None to sample as OpenCV's linear resize does."""
    draft_margin: float | None = 1.5
    """libjpeg can decode at 1/2, 1/4 or 1/8 of full size. It may, if that leaves this many times
    the size that is needed: a real filter then keeps the result close to that of a full decode."""


_AVERAGING, _SAMPLING = Filter("bilinear"), Filter(None)


def file_bytes(data: bytes, max_bytes: int) -> bytes:
    """An image file's bytes, from themselves, from base64, or from a data URI."""
    uri = _DATA_URI.match(data)
    # Base64 adds a third, and its line ends a little: past that the size is certain to be refused.
    if (uri or _BASE64.fullmatch(data[:256])) and len(data) <= max_bytes * 1.4 + 256:
        text = data[uri.end() if uri else 0 :].translate(_FROM_URL_SAFE, b" \t\r\n").rstrip(b"=")
        try:
            data = base64.b64decode(text + b"=" * (-len(text) % 4), validate=True)
        except binascii.Error:
            raise InvalidInput("expected an image file or base64 of one, got other text") from None
    if not data:
        raise InvalidInput("the image is empty")
    if len(data) > max_bytes:
        raise InvalidInput(f"the image is larger than the limit of {max_bytes} bytes")
    return data


class EncodedImage:
    """An image file whose header has been read, and whose pixels have not.

    Threads may decode different images at once.
    """

    def __init__(self, data: bytes) -> None:
        self._data = data
        with _decoding():
            self._image = _open(data)
        self.stored = Size(self._image.height, self._image.width)

    @property
    def effort(self) -> int:
        """Roughly how long decoding takes, with one pixel of a PNG as the unit."""
        is_jpeg = self._image.format in ("JPEG", "MPO")
        return self.stored.area // (4 if is_jpeg else 1) + len(self._data)

    def decode(self, framing: Framing | None = None) -> Picture:
        """The upright picture, no larger than `framing` needs."""
        if framing is None:
            return self.decode_at(lambda source: source, _SAMPLING)
        return self.decode_at(framing.needed, _AVERAGING if framing.antialias else _SAMPLING)

    def decode_at(self, size_for: Callable[[Size], Size], shrinking: Filter) -> Picture:
        """The upright picture, shrunk to the size that `size_for` gives for its own."""
        try:
            return self._decode(size_for, shrinking)
        except InvalidInput:
            with _decoding():
                mended = jpeg.with_end_marker(self._data)
            if mended is None:
                raise
        return EncodedImage(mended)._decode(size_for, shrinking)

    def _decode(self, size_for: Callable[[Size], Size], shrinking: Filter) -> Picture:
        image = self._image
        with _decoding():
            # Only JPEG can be decoded small. Other readers may turn the picture, or come upon its
            # orientation, while they load.
            in_bgr = _large_webp_in_bgr(image, self._data)
            if image.format not in ("JPEG", "MPO") and in_bgr is None:
                image.load()
            orientation = _orientation(image)
            sideways = orientation >= 5
            source = Size(*image.size) if sideways else Size(image.height, image.width)
            needed = size_for(source)
            stored = Size(needed.width, needed.height) if sideways else needed
            if in_bgr is None:
                pixels = _shrunk(image, stored, shrinking, self._data)
            else:
                pixels = cv2.cvtColor(_shrunk(in_bgr, stored, shrinking), cv2.COLOR_BGR2RGB)
        return Picture(_upright(pixels, orientation), source)


def shrink(pixels: Array, framing: Framing) -> Picture:
    """RGB pixels [H,W,3] as a picture no larger than `framing` needs."""
    source = Size(*pixels.shape[:2])
    needed = framing.needed(source)
    if needed != source and framing.antialias:
        pixels = _shrunk(Image.fromarray(pixels), needed, _AVERAGING)
    elif needed != source:
        pixels = cv2.resize(pixels, (needed.width, needed.height), interpolation=cv2.INTER_LINEAR)
    return Picture(pixels, source)


def _open(data: bytes) -> Image.Image:
    try:
        return Image.open(io.BytesIO(data), formats=_PILLOW_FORMATS)
    except UnidentifiedImageError:
        if not _HEIF.match(data):
            raise
    _load_heif_reader()
    return Image.open(io.BytesIO(data), formats=["HEIF"])


@cache
def _load_heif_reader() -> None:
    """Imported on demand, so that a host without pillow-heif still reads the other formats."""
    try:
        import pillow_heif
    except ImportError:
        raise InvalidInput(
            "reading HEIF needs pillow-heif; install it, or convert the image to JPEG or PNG"
        ) from None
    pillow_heif.register_heif_opener()


def _large_webp_in_bgr(image: Image.Image, file: bytes) -> Image.Image | None:
    """A large, still WebP with red and blue swapped. None for any other file, or a damaged one.

    Pillow's reader holds four copies of the pixels, and stops all other threads while it works.
    """
    large = image.width * image.height > _WHOLE_PIXELS
    if not large or image.format != "WEBP":
        return None
    if file[12:16] == b"VP8X" and file[20] & _WEBP_ANIMATION_FLAG:
        return None
    pixels = cv2.imdecode(np.frombuffer(file, np.uint8), cv2.IMREAD_UNCHANGED)
    return None if pixels is None else Image.fromarray(pixels)


def _shrunk(image: Image.Image, size: Size, shrinking: Filter, file: bytes = b"") -> Array:
    full, wanted = image.size, (size.width, size.height)
    draft = None
    if margin := shrinking.draft_margin:
        draft = image.draft(None, (int(size.width * margin), int(size.height * margin)))
    antialias = shrinking.resample is not None
    resample = Image.Resampling[(shrinking.resample or "bilinear").upper()]
    averages = antialias and wanted != full
    if image.size == full and _needs_strips(image, averages):
        return (
            averaged_in_strips(image, size, resample)
            if averages
            else sampled_in_strips(image, size)
        )
    image = to_rgb(image)
    if image.size == wanted:
        return _pixels(image, file if wanted == full else b"")
    if antialias or image.size != full:
        # A draft's last row and column may be only partly picture; its box says how much.
        box = draft[1] if draft else None
        return np.asarray(image.resize(wanted, resample, box))
    return cv2.resize(_pixels(image, file), wanted, interpolation=cv2.INTER_LINEAR)


def _needs_strips(image: Image.Image, averages: bool) -> bool:
    """Whether the image is large, and shrinking it whole would take full-size copies."""
    plain_rgb = image.mode == "RGB" and not image.has_transparency_data
    copies = not (plain_rgb and (averages or image.format == "JPEG"))
    return copies and image.width * image.height > _WHOLE_PIXELS


def _pixels(image: Image.Image, file: bytes) -> Array:
    pixels = jpeg.stored_pixels(file) if image.format == "JPEG" else None
    return np.asarray(image) if pixels is None else pixels


def _orientation(image: Image.Image) -> int:
    try:
        orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
    except Exception:  # Viewers show a picture whose EXIF is broken as it is stored.
        return 1
    return int(orientation) if orientation in range(1, 9) else 1


def _upright(pixels: Array, orientation: int) -> Array:
    if orientation >= 5:
        pixels = cv2.transpose(pixels)
    flip = {2: 1, 3: -1, 4: 0, 6: 1, 7: -1, 8: 0}.get(orientation)
    return pixels if flip is None else cv2.flip(pixels, flip)


@cache
def _silence_pillow() -> None:
    """Pillow warns of harmless flaws in files, such as broken EXIF.

    The filter stays for good, because `warnings.catch_warnings` is not safe with threads.
    """
    warnings.filterwarnings("ignore", module=r"PIL\.")


@contextmanager
def _decoding() -> Iterator[None]:
    _silence_pillow()
    try:
        yield
    except InvalidInput:
        raise
    except UnidentifiedImageError:
        raise InvalidInput(
            f"not an image, or its header is truncated; expected one of {', '.join(FORMATS)}"
        ) from None
    except Image.DecompressionBombError:
        raise InvalidInput("the image has more pixels than the limit") from None
    except Exception as error:  # Pillow's readers raise many types for damaged files.
        raise InvalidInput(f"the image is truncated or corrupt: {gist(error)}") from None
