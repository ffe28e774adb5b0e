"""Image files or pixels in; upright RGB out, as uint8 and no larger than the network needs."""

import json
from collections.abc import Sequence
from dataclasses import replace

from tritonpipe.contract.settings import PreprocessSettings
from tritonpipe.contract.tensors import FRAMING, Array
from tritonpipe.models.detectors import describe_detector
from tritonpipe.stages.decoding import Decoding, Job
from tritonpipe.stages.rows import pack_pictures, text_column
from tritonpipe.stages.stage import Context, Reply
from tritonpipe.tasks.detection import ObjectDetection
from tritonpipe.vision.decode import EncodedImage, shrink
from tritonpipe.vision.framing import Picture, Size


class Preprocess(Decoding):
    def __init__(self, context: Context) -> None:
        settings = PreprocessSettings.from_parameters(context.parameters)
        super().__init__(context, settings, ObjectDetection)
        self._framing = describe_detector(settings, context.models_root).framing
        self._framing_json = json.dumps(vars(self._framing))

    def from_file(self, image: EncodedImage) -> Picture:
        return image.decode(self._framing)

    def from_pixels(self, pixels: Array, source: Size | None) -> Picture:
        if source is None:
            return shrink(pixels, self._framing)
        as_the_source = replace(self._framing, resize="stretch", size=self._framing.needed(source))
        return Picture(shrink(pixels, as_the_source).pixels, source)

    def run(self, jobs: Sequence[Job]) -> list[Reply]:
        return [self._reply(job()) for job in jobs]

    def _reply(self, pictures: Sequence[Picture]) -> Reply:
        framing = text_column([self._framing_json] * len(pictures))
        return pack_pictures(pictures) | {FRAMING.name: framing}
