"""The SSD parse rule as a stage's settings and a request's options shape it."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from tritonpipe.contract.rle import Mask
from tritonpipe.contract.settings import PostprocessSettings
from tritonpipe.contract.tensors import DETECTION_SCORES
from tritonpipe.errors import blame
from tritonpipe.models.detectors import describe_detector, label_names
from tritonpipe.stages.rows import image_sizes, unpack_layers, unpack_mask_parts
from tritonpipe.stages.stage import Context, Request
from tritonpipe.tasks.detection import ObjectDetection
from tritonpipe.tasks.instance_segmentation import PROTOTYPES
from tritonpipe.vision.labels import LabelMap
from tritonpipe.vision.masks import MaskMaker
from tritonpipe.vision.ssd import Found, Rule, parse

_HEAVY_DETECTIONS = 10_000
_HEAVY_MASKS = 400
# The widths and heights of all the boxes, in pixels.
_HEAVY_MASK_SIDES = 400_000


class Filter:
    def __init__(self, context: Context) -> None:
        settings = PostprocessSettings.from_parameters(context.parameters)
        card = describe_detector(settings, context.models_root)
        self.labels = LabelMap(label_names(settings, card, context.folder))
        with blame("class_thresholds"):
            by_class = {
                class_id: threshold
                for name, threshold in settings.class_thresholds.items()
                for class_id in self.labels.find(name)
            }
        self.rule = Rule(
            len(self.labels),
            settings.score_threshold,
            card.iou_threshold if settings.iou_threshold is None else settings.iou_threshold,
            settings.top_k,
            by_class,
            settings.min_width,
            settings.min_height,
            clip_before_nms=card.family.clip_before_nms,
        )

    def __call__(self, request: Request) -> list[Found]:
        rule = self._rule_for(request.parameters) if request.parameters else self.rule
        pictures = zip(unpack_layers(request), image_sizes(request), strict=True)
        count, candidates = request[DETECTION_SCORES].shape
        request.defer_if(count * min(candidates, rule.top_k) > _HEAVY_DETECTIONS)
        found = [parse(layers, size, rule) for layers, size in pictures]
        return _with_masks(found, request) if PROTOTYPES in request else found

    def _rule_for(self, parameters: Mapping[str, object]) -> Rule:
        options = ObjectDetection.read_options(parameters)
        changes = {name: value for name, value in options if value is not None}
        if options.score_threshold is not None:
            changes["class_thresholds"] = {}
        if names := changes.pop("classes", None):
            with blame("parameter classes"):
                ids = [class_id for name in names for class_id in self.labels.find(name)]
            allowed = self.rule.only_classes or ids
            changes["only_classes"] = tuple(class_id for class_id in ids if class_id in allowed)
        return replace(self.rule, **changes)


def _with_masks(pictures: list[Found], request: Request) -> list[Found]:
    """A detection whose mask is empty is dropped, as Ultralytics drops it."""
    boxes = np.concatenate([found.boxes_xyxy for found in pictures])
    sides = (boxes[:, 2:] - boxes[:, :2]).sum()
    request.defer_if(len(boxes) > _HEAVY_MASKS or sides > _HEAVY_MASK_SIDES)
    make, masked = MaskMaker(), []
    for item, (found, size) in enumerate(zip(pictures, image_sizes(request), strict=True)):
        masks: list[Mask | None] = []
        if len(found.rows):
            parts = unpack_mask_parts(request, item)
            rows = zip(found.rows, found.boxes_xyxy, strict=True)
            masks = [make(parts, row, box, size) for row, box in rows]
        kept = [index for index, mask in enumerate(masks) if mask]
        columns = (found.boxes_xyxy, found.scores, found.class_ids, found.rows)
        boxes, scores, class_ids, kept_rows = (column[kept] for column in columns)
        masked.append(Found(boxes, scores, class_ids, kept_rows, list(filter(None, masks))))
    return masked
