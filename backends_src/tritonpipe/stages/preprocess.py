"""Image files or pixels in; upright RGB out, as uint8 and no larger than the network needs."""

from dataclasses import replace

import cv2
from PIL import Image

from tritonpipe.contract.options import DetectionOptions
from tritonpipe.contract.settings import PreprocessSettings
from tritonpipe.contract.source_size import SOURCE_SIZE, PixelOptions
from tritonpipe.contract.tensors import IMAGE, PIXELS, PIXELS_BGR, Array
from tritonpipe.errors import InvalidInput, blame
from tritonpipe.models.detectors import describe_detector
from tritonpipe.stages.rows import check_total_bytes, pack_pictures
from tritonpipe.stages.stage import Context, Reply, Request, SimpleStage
from tritonpipe.vision.decode import EncodedImage, file_bytes, shrink
from tritonpipe.vision.framing import Picture, Size


class Preprocess(SimpleStage):
    def __init__(self, context: Context) -> None:
        self._settings = PreprocessSettings.from_parameters(context.parameters)
        self._framing = describe_detector(self._settings, context.models_root).framing
        cv2.setNumThreads(1)  # This stage scales by instances.
        Image.MAX_IMAGE_PIXELS = None  # Our own limit stands in for Pillow's.
        Image.init()  # Loads the readers now, rather than in the first request.

    def answer(self, request: Request) -> Reply:
        DetectionOptions.read(request.parameters)  # A bad one should not cost a forward pass.
        if len(request.inputs) != 1:
            raise InvalidInput(f"expected one of {IMAGE.name}, {PIXELS.name} and {PIXELS_BGR.name}")
        check_total_bytes(request.inputs.values(), self._settings.max_request_bytes)
        stated = PixelOptions.read(request.parameters).source_size
        if IMAGE in request:
            if stated:
                raise InvalidInput(f"parameter {SOURCE_SIZE}: is for pixels, not for {IMAGE.name}")
            return pack_pictures(self._from_files(request[IMAGE]))
        pixels = request[PIXELS] if PIXELS in request else request[PIXELS_BGR][..., ::-1]
        return pack_pictures(self._from_pixels(pixels, Size(*stated) if stated else None))

    def _from_files(self, files: Array) -> list[Picture]:
        images = []
        for item, data in enumerate(files[:, 0]):
            with blame(f"{IMAGE.name}[{item}]"):
                images.append(EncodedImage(file_bytes(data, self._settings.max_image_bytes)))
                self._check_size(images[-1].stored)
        self._check_total(sum(image.stored.area for image in images))
        pictures: list[Picture] = []
        while images:  # Taken off the list, so that only one is in memory at full size.
            with blame(f"{IMAGE.name}[{len(pictures)}]"):
                pictures.append(images.pop(0).decode(self._framing))
        return pictures

    def _from_pixels(self, batch: Array, source: Size | None) -> list[Picture]:
        size = Size(*batch.shape[1:3])
        with blame(f"{PIXELS.name}[0]"):
            self._check_size(size)
        self._check_total(len(batch) * size.area)
        if source is None:
            return [shrink(pixels, self._framing) for pixels in batch]
        with blame(f"parameter {SOURCE_SIZE}"):
            self._check_size(source)
        as_the_source = replace(self._framing, resize="stretch", size=self._framing.needed(source))
        return [Picture(shrink(pixels, as_the_source).pixels, source) for pixels in batch]

    def _check_size(self, size: Size) -> None:
        limit = self._settings.max_image_pixels
        if size.area == 0:
            raise InvalidInput(f"the image is empty: {size} pixels")
        if size.area > limit:
            raise InvalidInput(f"the image has {size} pixels; the limit is {limit} in all")

    def _check_total(self, pixels: int) -> None:
        limit = self._settings.max_request_pixels
        if pixels > limit:
            raise InvalidInput(f"the request's images have {pixels} pixels; the limit is {limit}")
