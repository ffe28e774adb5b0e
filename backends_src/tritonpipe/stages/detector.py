"""Pictures in; the four SSD layers out. The resize, the network and its head run on one device.

If its config declares the prototypes as an output, it also gives what masks are made from.
"""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING

from tritonpipe.contract.settings import DetectorSettings
from tritonpipe.errors import blame
from tritonpipe.models.detectors import describe_detector, label_names
from tritonpipe.stages.rows import pack_layers, pack_mask_parts, unpack_pictures
from tritonpipe.stages.sample_check import check_on_sample
from tritonpipe.stages.stage import Context, Reply, Request, Stage
from tritonpipe.tasks.detection import ObjectDetection
from tritonpipe.tasks.instance_segmentation import PROTOTYPES
from tritonpipe.vision.framing import Picture
from tritonpipe.vision.labels import LabelMap
from tritonpipe.vision.masks import MaskParts
from tritonpipe.vision.ssd import Layers

if TYPE_CHECKING:
    from tritonpipe.networks.image_runner import ForwardPass

log = logging.getLogger(__name__)

_Decoded = tuple[Layers, MaskParts | None]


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
        self._masks = PROTOTYPES in context.outputs
        card = describe_detector(settings, context.models_root, weights=True, masks=self._masks)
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

        def finish(forward_pass: "ForwardPass") -> Iterable[tuple[int, _Decoded]]:
            found = self._decode(forward_pass, [thresholds[i] for i in forward_pass.indices])
            return zip(forward_pass.indices, found, strict=True)

        decoded = dict(chain.from_iterable(self._runner.map(finish, pictures)))
        in_order = (decoded[index] for index in range(len(pictures)))
        return [self._reply([next(in_order) for _ in job.pictures]) for job in jobs]

    def _decode(self, forward_pass: "ForwardPass", thresholds: Sequence[float]) -> list[_Decoded]:
        self._head.check_outputs(forward_pass)
        if not self._masks:
            return [(layers, None) for layers in self._head.layers(forward_pass, thresholds)]
        return [
            (
                it.layers,
                MaskParts(
                    it.coefficients, it.prototypes.numpy(force=True), it.placement
                ).in_16_bits(),
            )
            for it in self._head.segments(forward_pass, thresholds)
        ]

    def _reply(self, pictures: Sequence[_Decoded]) -> Reply:
        reply = pack_layers([layers for layers, _ in pictures])
        if self._masks:
            reply |= pack_mask_parts([parts for _, parts in pictures if parts])
        return reply
