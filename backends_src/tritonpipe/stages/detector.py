"""Pictures in; the four SSD layers out. The resize, the network and its head run on one device."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING

from tritonpipe.contract.settings import DetectorSettings
from tritonpipe.errors import blame
from tritonpipe.models.detectors import describe_detector, label_names
from tritonpipe.stages.rows import pack_layers, unpack_pictures
from tritonpipe.stages.sample_check import check_on_sample
from tritonpipe.stages.stage import Context, Reply, Request, Stage
from tritonpipe.tasks.detection import ObjectDetection
from tritonpipe.vision.framing import Picture
from tritonpipe.vision.labels import LabelMap
from tritonpipe.vision.ssd import Layers

if TYPE_CHECKING:
    from tritonpipe.networks.image_runner import ForwardPass

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class DetectorJob:
    pictures: list[Picture]
    threshold: float


class Detector(Stage[DetectorJob]):
    def __init__(self, context: Context) -> None:
        from tritonpipe.networks.loaders import load_runner
        from tritonpipe.networks.process import release_memory
        from tritonpipe.networks.runtime import claim_device
        from tritonpipe.networks.selection import HeadDecoder

        settings = DetectorSettings.from_parameters(context.parameters)
        card = describe_detector(settings, context.models_root, weights=True)
        labels = label_names(settings, card, context.folder)
        device = claim_device(context.device, context.threads, card.source.kind)
        self._threshold = settings.candidate_threshold
        self._runner = load_runner(card, settings, context.models_root, device)
        self._head = HeadDecoder(card, len(labels) if labels else None, settings.max_candidates)
        with blame(settings.model):
            check_on_sample(self._runner, self._head, LabelMap(labels))
        release_memory()
        self.network = self._runner.runtime.labels(settings, context.models_root)
        log.info("%s, %s", card, self._runner)

    def prepare(self, request: Request) -> DetectorJob:
        asked = ObjectDetection.read_options(request.parameters).score_threshold
        return DetectorJob(
            list(unpack_pictures(request)), self._threshold if asked is None else asked
        )

    def run(self, jobs: Sequence[DetectorJob]) -> list[Reply]:
        pictures = [picture for job in jobs for picture in job.pictures]
        thresholds = [job.threshold for job in jobs for _ in job.pictures]

        def finish(forward_pass: "ForwardPass") -> Iterable[tuple[int, Layers]]:
            self._head.check_outputs(forward_pass)
            found = self._head.layers(
                forward_pass, [thresholds[index] for index in forward_pass.indices]
            )
            return zip(forward_pass.indices, found, strict=True)

        layers = dict(chain.from_iterable(self._runner.map(finish, pictures)))
        in_order = (layers[index] for index in range(len(pictures)))
        return [pack_layers([next(in_order) for _ in job.pictures]) for job in jobs]
