"""The four SSD layers in; labelled detections out, as JSON and as typed tensors."""

import logging
from itertools import repeat

import numpy as np

from tritonpipe.contract.results import Detection, Detections, to_json
from tritonpipe.contract.settled import Settled
from tritonpipe.contract.tensors import BOXES, CLASS_IDS, COUNT, DETECTIONS, SCORES
from tritonpipe.stages.filtering import Filter
from tritonpipe.stages.rows import image_sizes, padded, text_column
from tritonpipe.stages.stage import Context, Reply, Request, SimpleStage
from tritonpipe.vision.framing import Size
from tritonpipe.vision.ssd import Found

log = logging.getLogger(__name__)


class Postprocess(SimpleStage):
    def __init__(self, context: Context) -> None:
        self._filter = Filter(context)
        self.settled = Settled(iou_threshold=self._filter.rule.iou_threshold)
        log.info("%s, IoU threshold %g", self._filter.labels, self._filter.rule.iou_threshold)

    def answer(self, request: Request) -> Reply:
        pictures = self._filter(request)
        return {
            DETECTIONS.name: text_column(map(self._json, pictures, image_sizes(request))),
            BOXES.name: padded([found.boxes_xyxy for found in pictures], np.float32),
            SCORES.name: padded([found.scores for found in pictures], np.float32),
            CLASS_IDS.name: padded([found.class_ids for found in pictures], np.int32, fill=-1),
            COUNT.name: np.array([[len(found.scores)] for found in pictures], np.int32),
        }

    def _json(self, found: Found, size: Size) -> str:
        class_ids = found.class_ids.tolist()
        labels = map(self._filter.labels.name, class_ids)
        detections = map(
            Detection, labels, class_ids, *found.rounded(), found.masks or repeat(None)
        )
        return to_json(Detections(size.width, size.height, tuple(detections)))
