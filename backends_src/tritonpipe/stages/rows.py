"""Packs the items of one request, which differ in size, into tensors, and unpacks them."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from tritonpipe.contract import tensors as t
from tritonpipe.contract.results import Detections
from tritonpipe.contract.tensors import Array
from tritonpipe.errors import InvalidInput
from tritonpipe.stages.stage import Reply, Request
from tritonpipe.tasks.instance_segmentation import MASK_COEFFICIENTS, PROTOTYPE_LAYOUT, PROTOTYPES
from tritonpipe.tasks.task import MALFORMED
from tritonpipe.vision.framing import Picture, Placement, Size
from tritonpipe.vision.masks import MaskParts
from tritonpipe.vision.ssd import Layers

# In pixels of the network's input. A cell of YOLO's prototypes has 4.
_WIDEST_CELL = 64


def padded(rows: Sequence[ArrayLike], dtype: DTypeLike, fill: object = 0) -> Array:
    """Stack arrays of one rank, each padded at its ends to the largest."""
    arrays = [np.asarray(row, dtype) for row in rows]
    if len(arrays) == 1:
        return arrays[0][None]
    largest = np.max([array.shape for array in arrays], axis=0)
    stacked = np.full((len(arrays), *largest), fill, dtype)
    for index, array in enumerate(arrays):
        stacked[index, *map(slice, array.shape)] = array
    return stacked


def text_column(texts: Iterable[str]) -> Array:
    """BYTES [N,1]."""
    return np.array([[text.encode()] for text in texts], dtype=object)


def item_column(values: Sequence[Any], tensor: t.Tensor) -> Array:
    """[N,1] from one text or number for each item, or [N,D] from one vector for each."""
    if tensor.datatype == "BYTES":
        return text_column(values)
    return np.array(values, t.numpy_type(tensor.datatype)).reshape(len(values), -1)


def total_bytes(columns: Iterable[Array]) -> int:
    return sum(sum(map(len, c.flat)) if c.dtype == object else c.nbytes for c in columns)


def check_total_bytes(columns: Iterable[Array], limit: int) -> None:
    if (total := total_bytes(columns)) > limit:
        raise InvalidInput(f"the request holds {total} bytes; the limit is {limit}")


def image_sizes(request: Request, tensor: t.Tensor = t.IMAGE_SIZE) -> list[Size]:
    sizes = [Size(*pair) for pair in request[tensor].tolist()]
    for item, size in enumerate(sizes):
        if min(size) < 1:
            raise InvalidInput(
                f"{tensor.name}[{item}]: expected a positive height and width, got {list(size)}"
            )
    return sizes


def read_detections(request: Request) -> list[Detections]:
    try:
        return list(map(Detections.from_json, request[t.DETECTIONS][:, 0]))
    except MALFORMED:
        message = f"{t.DETECTIONS.name}: expected the JSON that a pipeline gives"
        raise InvalidInput(message) from None


def pack_pictures(pictures: Sequence[Picture]) -> Reply:
    return {
        t.PICTURE.name: padded([picture.pixels.ravel() for picture in pictures], np.uint8),
        t.PICTURE_SIZE.name: np.array([picture.pixels.shape[:2] for picture in pictures], np.int32),
        t.IMAGE_SIZE.name: np.array([picture.source for picture in pictures], np.int32),
    }


def unpack_pictures(request: Request) -> Iterator[Picture]:
    sizes, sources = image_sizes(request, t.PICTURE_SIZE), image_sizes(request)
    for item, (row, size, source) in enumerate(
        zip(request[t.PICTURE], sizes, sources, strict=True)
    ):
        if len(row) < size.area * 3:
            raise InvalidInput(f"{t.PICTURE.name}[{item}]: too few bytes for {size} pixels")
        yield Picture(row[: size.area * 3].reshape(*size, 3), source)


def pack_layers(items: Sequence[Layers]) -> Reply:
    return {
        t.NUM_DETECTIONS.name: np.array([[item.count] for item in items], np.float32),
        t.DETECTION_SCORES.name: padded([item.scores for item in items], np.float32),
        t.DETECTION_CLASSES.name: padded([item.classes for item in items], np.float32),
        t.DETECTION_BOXES.name: padded([item.boxes_yxyx for item in items], np.float32),
    }


def unpack_layers(request: Request) -> list[Layers]:
    counts, scores, classes, boxes = (request[tensor] for tensor in t.SSD_LAYERS)
    for tensor in (t.DETECTION_CLASSES, t.DETECTION_BOXES):
        if request[tensor].shape[:2] != scores.shape:
            raise InvalidInput(
                f"{tensor.name}: expected {scores.shape[1]} rows, as in "
                f"{t.DETECTION_SCORES.name}, got {request[tensor].shape[1]}"
            )
    return list(map(Layers, counts[:, 0], scores, classes, boxes))


def pack_mask_parts(items: Sequence[MaskParts]) -> Reply:
    """The parts are in 16 bits. A picture with no candidates sends no prototypes."""
    prototypes = [parts.prototypes.ravel() if len(parts.coefficients) else () for parts in items]
    layouts = []
    for parts in items:
        place = parts.placement
        layouts.append(
            (*parts.prototypes.shape, *place.canvas, *place.resized, place.top, place.left)
        )
    return {
        MASK_COEFFICIENTS.name: padded([parts.coefficients for parts in items], np.float32),
        PROTOTYPES.name: padded(prototypes, np.int16),
        PROTOTYPE_LAYOUT.name: np.array(layouts, np.int32),
    }


def unpack_mask_parts(request: Request, item: int) -> MaskParts:
    """Of an item in which something was found."""
    coefficients, values = request[MASK_COEFFICIENTS][item], request[PROTOTYPES][item]
    layout = request[PROTOTYPE_LAYOUT][item].tolist()
    shape, (top, left) = layout[:3], layout[7:]
    canvas, resized = Size(*layout[3:5]), Size(*layout[5:7])
    fits = (
        min(layout[:7]) > 0
        and 0 <= top <= canvas.height - resized.height
        and 0 <= left <= canvas.width - resized.width
        and canvas.area <= math.prod(shape[1:]) * _WIDEST_CELL**2
        and math.prod(shape) <= len(values)
        and coefficients.shape == (request[t.DETECTION_SCORES].shape[1], shape[0])
    )
    if not fits:
        raise InvalidInput(
            f"{PROTOTYPE_LAYOUT.name}[{item}]: {layout} does not fit the prototypes and the "
            "coefficients; expected all three as the detector stage gives them"
        )
    prototypes = values[: math.prod(shape)].reshape(shape).astype(np.float32)
    return MaskParts(coefficients, prototypes, Placement(canvas, resized, top, left))
