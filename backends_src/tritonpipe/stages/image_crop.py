"""Image files or pixels in; the input of a classifier or embedder out, as uint8."""

from collections.abc import Sequence

import numpy as np

from tritonpipe.contract.settings import ImageCropSettings
from tritonpipe.contract.tensors import CROP, Array
from tritonpipe.contract.values import unknown
from tritonpipe.errors import ConfigError
from tritonpipe.models.image_models import describe_image_model
from tritonpipe.stages.decoding import Decoding, Job
from tritonpipe.stages.stage import Context, Reply
from tritonpipe.tasks import TASKS
from tritonpipe.vision.decode import EncodedImage, Filter
from tritonpipe.vision.framing import Picture, Size

# A classifier's scores follow fine texture: a margin of 2.5 moves ResNet-50's by up to 0.03. So a
# JPEG is decoded small only if that leaves it this many times the size that is needed.
_DRAFT_MARGIN = 8


class ImageCrop(Decoding):
    def __init__(self, context: Context) -> None:
        settings = ImageCropSettings.from_parameters(context.parameters)
        if settings.task not in TASKS:
            raise ConfigError(unknown("task", settings.task, TASKS))
        super().__init__(context, settings, TASKS[settings.task])
        self._crop = describe_image_model(settings, context.models_root).crop
        # Decoding small averages pixels, which the nearest filter must not.
        averages = self._crop.resample != "nearest"
        self._filter = Filter(self._crop.resample, _DRAFT_MARGIN if averages else None)

    def from_file(self, image: EncodedImage) -> Picture:
        picture = image.decode_at(self._crop.needed, self._filter)
        return Picture(self._crop.apply(picture), picture.source)

    def from_pixels(self, pixels: Array, source: Size | None) -> Picture:
        source = source or Size(*pixels.shape[:2])
        return Picture(self._crop.apply(Picture(pixels, source)), source)

    def run(self, jobs: Sequence[Job]) -> list[Reply]:
        return [{CROP.name: np.stack([picture.pixels for picture in job()])} for job in jobs]
