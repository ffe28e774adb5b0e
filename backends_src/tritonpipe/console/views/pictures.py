"""Views for an output that is a picture, or a segmentation mask to lay over the input."""

import re
from contextlib import suppress

import numpy as np
from PIL import Image

from tritonpipe.console.markup import Html, joined, note, picture, swatch, table, tag
from tritonpipe.console.views.scene import Scene
from tritonpipe.contract.tensors import Array
from tritonpipe.errors import InvalidInput
from tritonpipe.vision.decode import EncodedImage, file_bytes
from tritonpipe.vision.drawing import colour

_MASK_NAME = re.compile(r"mask|seg|label_?map", re.IGNORECASE)
_LONG_SIDES = (640, 1280)
_SMALLEST_SIDE = 8
_MOST_LISTED = 20


def for_display(pixels: Array) -> Array:
    """Resize so that captions fit, and the picture is small enough to send at each slider move."""
    longest = max(pixels.shape[:2])
    scale = np.clip(longest, *_LONG_SIDES) / longest
    size = (max(1, round(pixels.shape[1] * scale)), max(1, round(pixels.shape[0] * scale)))
    return np.asarray(Image.fromarray(pixels).resize(size, reducing_gap=2))


def draw_input(pixels: Array) -> Html:
    return tag("div", picture(for_display(pixels), "The picture that was sent"), class_="small")


def draw_picture(scene: Scene, by_hand: bool) -> Html | None:
    found = {name: _decoded(array) for name, array in scene.outputs.items()}
    for name, array in scene.numeric():
        if by_hand or not _MASK_NAME.search(name):
            found[name] = _as_pixels(array, by_hand)
    figures = (
        joined([picture(for_display(pixels), name), note(f"{name}, {_size(pixels)}")])
        for name, pixels in found.items()
        if pixels is not None
    )
    return joined(figures) or None


def draw_mask(scene: Scene, by_hand: bool) -> Html | None:
    if (ids := _mask(scene, by_hand)) is None:
        return None
    classes, places, counts = np.unique(ids, return_inverse=True, return_counts=True)
    palette = [colour(int(class_id)) if class_id else (0, 0, 0) for class_id in classes]
    painted = np.array(palette, np.uint8)[places.reshape(ids.shape)]
    background = for_display(painted if scene.picture is None else scene.picture)
    height, width = background.shape[:2]
    overlay = Image.fromarray(painted).resize((width, height), Image.Resampling.NEAREST)
    shown = (
        overlay if scene.picture is None else Image.blend(Image.fromarray(background), overlay, 0.5)
    )

    def row(place: int) -> tuple[Html, str]:
        class_id = int(classes[place])
        name = joined([swatch(class_id) if class_id else "", scene.name(class_id)])
        return name, f"{counts[place] / ids.size:.1%}"

    largest = np.argsort(-counts, kind="stable")[:_MOST_LISTED]
    legend = table(("class", "area>"), map(row, largest))
    return joined([picture(np.asarray(shown), "The mask"), legend])


def _mask(scene: Scene, by_hand: bool) -> Array | None:
    """A class id for each pixel, [H,W]."""
    if result := scene.document("label_map", "shape"):  # FastDeploy's segmentation JSON.
        return np.array(result["label_map"], np.int64).reshape(result["shape"][:2])
    for name, array in scene.numeric():
        if array.ndim == 3 and array.shape[-1] == 1:
            array = array[..., 0]
        looks_like_mask = (
            _MASK_NAME.search(name) and min(array.shape[-2:], default=0) >= _SMALLEST_SIDE
        )
        if array.ndim not in (2, 3) or not (by_hand or looks_like_mask):
            continue
        # Scores by class. The class axis is taken to be the shorter of the first and the last.
        if array.ndim == 3:
            return np.asarray(array.argmax(0 if array.shape[0] <= array.shape[-1] else -1))
        if array.dtype.kind != "f":
            return array.astype(np.int64)
        if np.isfinite(array).all() and (array == array.round()).all() and array.min() >= 0:
            return array.astype(np.int64)
        # Logits, or probabilities.
        return (array > (0 if array.min() < 0 else 0.5)).astype(np.int64)
    return None


def _decoded(array: Array) -> Array | None:
    if array.dtype == object and array.size:
        item = array.flat[0]
        data = item if isinstance(item, bytes) else str(item).encode()
        with suppress(InvalidInput):
            return EncodedImage(file_bytes(data, len(data))).decode().pixels
    return None


def _as_pixels(array: Array, by_hand: bool) -> Array | None:
    if array.ndim == 3 and array.shape[-1] not in (1, 3) and len(array) == 3:
        array = array.transpose(1, 2, 0)
    if array.ndim == 2 and by_hand:
        array = array[..., None]
    if array.ndim != 3 or array.shape[-1] not in (1, 3):
        return None
    if not by_hand and min(array.shape[:2]) < _SMALLEST_SIDE:
        return None
    values = np.nan_to_num(array.astype(np.float64), posinf=0, neginf=0)
    low, high = values.min(), values.max()
    if low < 0 or high > 255:
        values = (values - low) / (high - low or 1) * 255
    elif high <= 1 and array.dtype != np.uint8:
        values = values * 255
    return np.broadcast_to(values, (*values.shape[:2], 3)).round().astype(np.uint8)


def _size(pixels: Array) -> str:
    return f"{pixels.shape[1]} by {pixels.shape[0]}"
