"""What the first stage of every pipeline for pictures does: limits, and decoding on threads."""

import threading
from abc import abstractmethod
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import partial

import cv2
from PIL import Image

from tritonpipe.contract.settings import PictureLimits
from tritonpipe.contract.tensors import IMAGE, PIXELS, PIXELS_BGR, Array
from tritonpipe.errors import InvalidInput, blame
from tritonpipe.machine import cores, decoder_count
from tritonpipe.stages.rows import check_total_bytes
from tritonpipe.stages.stage import Context, Request, Stage
from tritonpipe.tasks.detection import SOURCE_SIZE, PixelOptions
from tritonpipe.tasks.task import Task
from tritonpipe.vision.decode import EncodedImage, file_bytes
from tritonpipe.vision.framing import Picture, Size

_LARGE_PIXELS = 2**24
_HEAVY_EFFORT = 20_000_000
# Pillow takes tens of bytes for each row and column. libpng has the same limit by default.
_LONGEST_SIDE = 1_000_000

Job = Callable[[], list[Picture]]
"""Waits for one request's pictures."""


class _Decoders:
    """Threads that decode pictures, with no more than one large picture in memory."""

    def __init__(self, threads: int) -> None:
        self._pool = ThreadPoolExecutor(threads) if threads > 1 else None
        self.large_picture = threading.Lock()

    def start(self, decoders: Iterable[Callable[[], Picture]]) -> Job:
        if self._pool is None:
            pictures = [decode() for decode in decoders]
            return lambda: pictures
        futures = [self._pool.submit(decode) for decode in decoders]
        return lambda: [future.result() for future in futures]


class Decoding(Stage[Job]):
    def __init__(self, context: Context, limits: PictureLimits, task: type[Task]) -> None:
        self._limits, self._task = limits, task
        # A rendered repository has one instance on any machine, so threads make up the number.
        threads = decoder_count(cores()) // context.instances
        self._ordinary, self._heavy = _Decoders(threads), _Decoders(threads)
        cv2.setNumThreads(1)
        Image.MAX_IMAGE_PIXELS = None  # Our own limit stands in for Pillow's.
        Image.init()  # Loads the readers now, rather than in the first request.

    @abstractmethod
    def from_file(self, image: EncodedImage) -> Picture:
        """The picture as it goes to the network. Several threads call this at once."""

    @abstractmethod
    def from_pixels(self, pixels: Array, source: Size | None) -> Picture:
        """The same, from RGB pixels. `source` is their size before the caller shrank them."""

    def prepare(self, request: Request) -> Job:
        self._task.read_options(request.parameters)  # A bad one should not cost a forward pass.
        if len(request.inputs) != 1:
            raise InvalidInput(f"expected one of {IMAGE.name}, {PIXELS.name} and {PIXELS_BGR.name}")
        check_total_bytes(request.inputs.values(), self._limits.max_request_bytes)
        stated = PixelOptions.read(request.parameters).source_size
        if IMAGE in request:
            if stated:
                raise InvalidInput(f"parameter {SOURCE_SIZE}: is for pixels, not for {IMAGE.name}")
            return self._from_files(request)
        pixels = request[PIXELS] if PIXELS in request else request[PIXELS_BGR][..., ::-1]
        return self._ordinary.start(self._from_batch(pixels, Size(*stated) if stated else None))

    def _from_files(self, request: Request) -> Job:
        images = []
        for item, data in enumerate(request[IMAGE][:, 0]):
            with blame(f"{IMAGE.name}[{item}]"):
                images.append(EncodedImage(file_bytes(data, self._limits.max_image_bytes)))
                self._check_size(images[-1].stored)
        self._check_total(sum(image.stored.area for image in images))
        request.defer_if(heavy := sum(image.effort for image in images) > _HEAVY_EFFORT)
        decoders = self._heavy if heavy else self._ordinary
        # Taken off the list, so that each is freed once it has been shrunk.
        return decoders.start(
            partial(self._decode, decoders, item, images.pop(0)) for item in range(len(images))
        )

    def _decode(self, decoders: _Decoders, item: int, image: EncodedImage) -> Picture:
        one_at_a_time = (
            decoders.large_picture if image.stored.area > _LARGE_PIXELS else nullcontext()
        )
        with one_at_a_time, blame(f"{IMAGE.name}[{item}]"):
            return self.from_file(image)

    def _from_batch(self, batch: Array, source: Size | None) -> Iterable[Callable[[], Picture]]:
        size = Size(*batch.shape[1:3])
        with blame(f"{PIXELS.name}[0]"):
            self._check_size(size)
        self._check_total(len(batch) * size.area)
        if source:
            with blame(f"parameter {SOURCE_SIZE}"):
                self._check_size(source)
        return [partial(self.from_pixels, pixels, source) for pixels in batch]

    def _check_size(self, size: Size) -> None:
        limit = self._limits.max_image_pixels
        if size.area == 0:
            raise InvalidInput(f"the image is empty: {size} pixels")
        if size.area > limit:
            raise InvalidInput(f"the image has {size} pixels; the limit is {limit} in all")
        if max(size) > _LONGEST_SIDE:
            raise InvalidInput(f"the image has {size} pixels; the limit is {_LONGEST_SIDE} a side")

    def _check_total(self, pixels: int) -> None:
        limit = self._limits.max_request_pixels
        if pixels > limit:
            raise InvalidInput(f"the request's images have {pixels} pixels; the limit is {limit}")
