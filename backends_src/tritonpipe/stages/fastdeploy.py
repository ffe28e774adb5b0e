"""The four SSD layers in; the JSON that FastDeploy's clients expect out."""

import json
from dataclasses import replace

import numpy as np

from tritonpipe.contract.rle import Mask
from tritonpipe.contract.settled import Settled
from tritonpipe.contract.tensors import PPDET_RESULT, YOLOV5_RESULT, Array
from tritonpipe.errors import InvalidInput
from tritonpipe.stages.filtering import Filter
from tritonpipe.stages.rows import text_column
from tritonpipe.stages.stage import Context, Reply, Request, SimpleStage
from tritonpipe.vision.coco import COCO80
from tritonpipe.vision.ssd import Found

MAX_MASK_PIXELS = 2**25
"""The most pixels in the boxes of one request's masks."""
_HEAVY_MASK_PIXELS = 2**23


class Fastdeploy(SimpleStage):
    def __init__(self, context: Context) -> None:
        self._filter = Filter(context)
        # FastDeploy's COCO models count 0..79, whichever numbering ours has.
        self._coco_ids = self._filter.labels.coco80_ids()
        if self._coco_ids:
            self._filter.rule = replace(self._filter.rule, only_classes=tuple(self._coco_ids))
        names = COCO80 if self._coco_ids else self._filter.labels.names
        self.settled = Settled(iou_threshold=self._filter.rule.iou_threshold, class_names=names)

    def answer(self, request: Request) -> Reply:
        pictures = self._filter(request)
        pixels = sum(_mask_pixels(found) for found in pictures if found.masks)
        if pixels > MAX_MASK_PIXELS:
            raise InvalidInput(
                f"the request's masks have {pixels} pixels, and FastDeploy's JSON lists each; the "
                f"limit is {MAX_MASK_PIXELS}. Send smaller pictures, or call the pipeline itself"
            )
        request.defer_if(pixels > _HEAVY_MASK_PIXELS)
        results = text_column(map(self._json, pictures))
        return {YOLOV5_RESULT.name: results, PPDET_RESULT.name: results[:, 0]}

    def _json(self, found: Found) -> str:
        scores, boxes = found.rounded()
        ids = found.class_ids.tolist()
        label_ids = [self._coco_ids[ours] for ours in ids] if self._coco_ids else ids
        result = {"boxes": boxes, "scores": scores, "label_ids": label_ids}
        masks = list(map(_mask_json, found.masks, _corners(found))) if found.masks else []
        return json.dumps(result | {"masks": masks, "contain_masks": found.masks is not None})


def _corners(found: Found) -> Array:
    """Boxes in whole pixels. FastDeploy rounds halves up."""
    corners: Array = np.floor(np.array(found.rounded()[1]) + 0.5).astype(np.int64)
    return corners


def _mask_pixels(found: Found) -> int:
    x1, y1, x2, y2 = _corners(found).T
    return int(((x2 - x1) * (y2 - y1)).sum())


def _mask_json(mask: Mask, corners: Array) -> str:
    """FastDeploy's mask is the box's pixels, row by row, as JSON text within the JSON."""
    x1, y1, x2, y2 = corners
    inside = mask.sample(np.arange(y1, y2), np.arange(x1, x2))
    # A list of Python numbers would take a second for a few megapixels.
    characters = np.full((inside.size, 2), ord(","), np.uint8)
    characters[:, 0] = inside.ravel() + np.uint8(ord("0"))
    data = characters.ravel()[:-1].tobytes().decode()
    return f'{{"data": [{data}], "shape": {list(inside.shape)}}}'
