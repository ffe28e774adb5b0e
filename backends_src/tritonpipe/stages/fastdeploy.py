"""The four SSD layers in; the JSON that FastDeploy's clients expect out."""

import json
from dataclasses import replace

from tritonpipe.contract.tensors import PPDET_RESULT, YOLOV5_RESULT
from tritonpipe.stages.filtering import Filter
from tritonpipe.stages.rows import text_column
from tritonpipe.stages.stage import Context, Reply, Request, SimpleStage
from tritonpipe.vision.ssd import Found


class Fastdeploy(SimpleStage):
    def __init__(self, context: Context) -> None:
        self._filter = Filter(context)
        # FastDeploy's COCO models count 0..79, whichever numbering ours has.
        self._coco_ids = self._filter.labels.coco80_ids()
        if self._coco_ids:
            self._filter.rule = replace(self._filter.rule, only_classes=tuple(self._coco_ids))

    def answer(self, request: Request) -> Reply:
        results = text_column(map(self._json, self._filter(request)))
        return {YOLOV5_RESULT.name: results, PPDET_RESULT.name: results[:, 0]}

    def _json(self, found: Found) -> str:
        scores, boxes = found.rounded()
        ids = found.class_ids.tolist()
        label_ids = [self._coco_ids[ours] for ours in ids] if self._coco_ids else ids
        result = {"boxes": boxes, "scores": scores, "label_ids": label_ids}
        return json.dumps(result | {"masks": [], "contain_masks": False})
