"""The pictures of a request to a custom step or a cascade, sent as files or as pixels."""

from typing import Any

import cv2
import numpy as np
from PIL import Image

from tritonpipe.contract.settings import PictureLimits, StepSettings
from tritonpipe.contract.tensors import IMAGE, PIXELS, Array
from tritonpipe.errors import InvalidInput, ModelError, blame
from tritonpipe.stages.stage import Request
from tritonpipe.tasks.detection import PixelOptions
from tritonpipe.vision.decode import EncodedImage, file_bytes
from tritonpipe.vision.framing import Size


class Pictures:
    def __init__(self, request: Request, limits: StepSettings | PictureLimits) -> None:
        """Holds them against the limits, as a step may be the first to decode them."""
        if (IMAGE in request) == (PIXELS in request):
            raise InvalidInput(f"expected one of {IMAGE.name} and {PIXELS.name}")
        Image.MAX_IMAGE_PIXELS = None  # Our own limit stands in for Pillow's.
        tensor = IMAGE if IMAGE in request else PIXELS
        self._rows = request[tensor]
        self._files: list[bytes] = []
        self._source = (
            None if tensor is IMAGE else PixelOptions.read(request.parameters).source_size
        )
        total = 0
        for item, row in enumerate(self._rows):
            with blame(f"{tensor.name}[{item}]"):
                if tensor is IMAGE:
                    self._files.append(file_bytes(row[0], limits.max_image_bytes))
                size = EncodedImage(self._files[-1]).stored if self._files else Size(*row.shape[:2])
                size = Size(*self._source) if self._source and size.area else size
                total += size.area
                if not 0 < size.area <= (most := limits.max_image_pixels):
                    raise InvalidInput(f"the image has {size} pixels; expected 1 to {most} in all")
        if total > (most := limits.max_request_pixels):
            raise InvalidInput(f"the request's images have {total} pixels; the limit is {most}")

    def file(self, item: int) -> bytes:
        return self._files[item] if self._files else _png(self.pixels(item))

    def pixels(self, item: int) -> Array:
        """Upright RGB, which the function may change in place."""
        if self._files:
            return np.array(EncodedImage(self._files[item]).decode().pixels)
        if self._source:  # The caller shrank them, and the boxes refer to the size before.
            return np.asarray(cv2.resize(self._rows[item], self._source[::-1]))
        return np.array(self._rows[item])


def as_file(picture: Any) -> bytes:
    """Of what a function returns for a picture: a file's bytes, or RGB pixels."""
    return picture if isinstance(picture, bytes) else _png(as_pixels(picture))


def as_pixels(picture: Any) -> Array:
    try:
        given = EncodedImage(picture).decode().pixels if isinstance(picture, bytes) else picture
    except InvalidInput as error:
        raise ModelError(f"output {IMAGE.name}: {error}") from None
    pixels: Array = np.asarray(given)
    if pixels.dtype != np.uint8 or pixels.shape[2:] != (3,) or not pixels.size:
        came = f"{pixels.dtype} {list(pixels.shape)}"
        raise ModelError(f"output {IMAGE.name} must be bytes or uint8 [H, W, 3], but is {came}")
    return pixels


def _png(pixels: Array) -> bytes:
    return cv2.imencode(".png", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR))[1].tobytes()
