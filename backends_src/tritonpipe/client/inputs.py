"""A caller's pictures, texts and arrays as a request's tensors, with nothing dropped on the way."""

import os
import threading
from collections.abc import Iterable, Mapping, Set
from pathlib import Path

import numpy as np
import PIL.Image
from PIL import ImageOps

from tritonpipe.contract import tensors as t
from tritonpipe.contract.tensors import Array
from tritonpipe.errors import InvalidInput, gist

Image = str | os.PathLike[str] | bytes | PIL.Image.Image | Array
"""A file's path, its bytes, a Pillow image, or RGB pixels as uint8 [H,W,3]."""
Text = str | tuple[str, str]
"""One text, or a pair."""

USE_OBJECTS = "numpy drops trailing zero bytes in an array of dtype S; make it with dtype=object"
_BYTES = (bytes, bytearray, memoryview)
_TEXT_NAMES = {tensor.name for tensor in t.TEXTS}
_PILLOW_LOADING = threading.Lock()


def cell(data: bytes) -> Array:
    """BYTES [1,1]: one item's file or text."""
    return np.array([[data]], dtype=object)


def image_inputs(image: Image, method: str = "detect") -> dict[str, Array]:
    """`method` is the one that was called, for the advice in an error."""
    if isinstance(image, PIL.Image.Image):
        image = _pixels(image)
    if isinstance(image, np.ndarray):
        if image.dtype != np.uint8 or image.shape[2:] != (3,):
            raise InvalidInput(
                f"expected RGB pixels as uint8 [H, W, 3], got {image.dtype} {list(image.shape)}"
            )
        return {t.PIXELS.name: image[None]}
    if isinstance(image, _BYTES):
        return {t.IMAGE.name: cell(bytes(image))}
    if not isinstance(image, str | os.PathLike):
        raise InvalidInput(
            f"expected a path, a file's bytes, a Pillow image or RGB pixels, "
            f"got {type(image).__name__}; for several pictures, use {method}_many"
        )
    try:
        return {t.IMAGE.name: cell(Path(image).read_bytes())}
    except OSError as error:
        raise InvalidInput(f"can't read the file: {error.strerror}") from error


def _pixels(image: PIL.Image.Image) -> Array:
    """RGB [H,W,3], as the server would decode the image's file: upright, and over white."""
    from tritonpipe.vision.flatten import to_rgb  # Here, because it imports OpenCV.

    if image.mode in ("I", "F"):
        raise InvalidInput(
            f"a Pillow image in mode {image.mode} does not say which value is white; "
            'scale it to 0..255 and convert it to "L"'
        )
    try:
        with _PILLOW_LOADING:  # Two requests may share an image that has not read its file yet.
            image.load()
        return np.asarray(to_rgb(ImageOps.exif_transpose(image)))
    except Exception as error:  # Pillow's readers raise many types, and so does a closed image.
        raise InvalidInput(f"can't read the Pillow image: {gist(error)}") from error


def is_several(texts: object) -> bool:
    """Whether these are texts in an order, rather than one text or something else."""
    return isinstance(texts, Iterable) and not isinstance(texts, (str, Mapping, Set, *_BYTES))


def text_inputs(text: Text) -> dict[str, Array]:
    parts = tuple(text) if is_several(text) else (text,)
    if not 0 < len(parts) <= len(t.TEXTS):
        raise InvalidInput(
            f"expected one text or a pair, got {len(parts)} texts; for several, use classify_many"
        )
    inputs = {}
    for tensor, part in zip(t.TEXTS, parts, strict=False):
        if not isinstance(part, str):
            raise InvalidInput(f"{tensor.name}: expected a str, got {type(part).__name__}")
        inputs[tensor.name] = cell(_as_bytes(part))
    return inputs


def pairs_to_rank(query: str, documents: Iterable[str], top_n: int | None) -> list[tuple[str, str]]:
    if isinstance(documents, (str, Mapping, *_BYTES)):
        raise InvalidInput(f"documents: expected a list of texts, got {type(documents).__name__}")
    if top_n is not None and top_n < 1:
        raise InvalidInput(f"top_n: expected at least 1, got {top_n}")
    return [(query, document) for document in documents]


def check_several(items: object, method: str) -> None:
    """Refuse one item in place of many: a text would be taken letter by letter."""
    one_picture = isinstance(items, np.ndarray) and items.ndim == 3
    if one_picture or isinstance(items, (str, os.PathLike, *_BYTES)):
        raise InvalidInput(
            f"expected several items, got one {type(items).__name__}; "
            f"put it in a list, or use {method}"
        )


def exact_array(name: str, array: Array) -> Array:
    """An array of strings or bytes as one of plain `bytes` objects. Numbers stay as they are.

    tritonclient sends the `str()` of any other object, such as `bytearray(b'…')`.
    """
    if array.dtype.kind not in "OSU":
        return array
    if _holds_binary(name, array) and not _is_slice(array):
        # numpy makes an array as wide as its longest item, so a lone item's length is the width.
        if array.size == 1:
            return cell(array.tobytes()).reshape(array.shape)
        # If no item fills the width, the longest has lost zeros, and others may have.
        items = array.ravel().tolist()
        if max(map(len, items), default=0) < array.itemsize and any(
            b"\0" in item for item in items
        ):
            raise InvalidInput(f"{name}: {USE_OBJECTS}")
    return np.array([_as_bytes(item) for item in array.flat], object).reshape(array.shape)


def may_have_lost_zeros(name: str, array: Array) -> bool:
    """Whether `exact_array` had to take zeros at the end of an item for numpy's padding."""
    shared_width = array.size > 1 or _is_slice(array)
    padded = (len(item) < array.itemsize for item in array.flat)
    return _holds_binary(name, array) and shared_width and any(padded)


def _holds_binary(name: str, array: Array) -> bool:
    """Whether it has fixed-width bytes that need not be text. An empty item has width 1."""
    return array.dtype.kind == "S" and array.itemsize > 1 and name not in _TEXT_NAMES


def _is_slice(array: Array) -> bool:
    return isinstance(array.base, np.ndarray) and array.base.size > array.size


def _as_bytes(item: object) -> bytes:
    # What is not valid Unicode goes as it is, for the server to refuse by name.
    if isinstance(item, _BYTES):
        return item if type(item) is bytes else bytes(memoryview(item))
    return str(item).encode(errors="surrogatepass")
