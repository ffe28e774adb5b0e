"""SSD post-processing: filters one picture's four output layers into its detections."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tritonpipe.contract.rle import Mask
from tritonpipe.contract.tensors import Array
from tritonpipe.vision.framing import Size
from tritonpipe.vision.nms import nms


@dataclass(frozen=True)
class Layers:
    count: float
    scores: Array
    classes: Array
    boxes_yxyx: Array
    """[N,4], as fractions of the picture."""


@dataclass(frozen=True)
class Rule:
    class_count: int
    score_threshold: float
    iou_threshold: float
    top_k: int
    class_thresholds: Mapping[int, float] = field(default_factory=dict)
    min_width: float = 0
    min_height: float = 0
    only_classes: tuple[int, ...] | None = None
    class_agnostic: bool = False
    clip_before_nms: bool = True
    """Whether NMS compares only the parts of boxes that are in the picture. YOLO's does not."""


@dataclass(frozen=True)
class Found:
    """Detections, best first."""

    boxes_xyxy: Array
    """[N,4], in pixels."""
    scores: Array
    class_ids: Array
    rows: Array
    """The row of the layers that each came from, by which its other data is found."""
    masks: Sequence[Mask] | None = None

    def rounded(self) -> tuple[list[float], list[Any]]:
        """Scores and boxes for JSON, without the digits that FP32 never had."""
        return self.scores.astype(np.float64).round(7).tolist(), self.boxes_xyxy.round(4).tolist()


def parse(layers: Layers, picture: Size, rule: Rule) -> Found:
    """Filter, then NMS. A score equal to its threshold is kept; a box of minimum size is not."""
    stated = float(layers.count)
    count = int(min(stated, len(layers.scores))) if stated > 0 else 0
    scores, classes = layers.scores[:count], layers.classes[:count]

    # Comparisons with NaN are false, so rows with NaN are dropped here too.
    rows = np.flatnonzero(np.isfinite(scores) & (classes >= 0) & (classes < rule.class_count))
    class_ids = classes[rows].astype(np.int32)
    wanted = scores[rows] >= _thresholds(class_ids, rule)
    if rule.only_classes is not None:
        wanted &= np.isin(class_ids, rule.only_classes)
    rows, class_ids = rows[wanted], class_ids[wanted]

    fractions = layers.boxes_yxyx[rows][:, [1, 0, 3, 2]].astype(np.float64)
    sides = (picture.width, picture.height) * 2
    boxes = fractions.clip(0, 1) * sides
    valid = np.isfinite(fractions).all(axis=1)
    valid &= boxes[:, 2] - boxes[:, 0] > rule.min_width
    valid &= boxes[:, 3] - boxes[:, 1] > rule.min_height
    rows, boxes, class_ids = rows[valid], boxes[valid], class_ids[valid]

    groups = np.zeros_like(class_ids) if rule.class_agnostic else class_ids
    compared = boxes if rule.clip_before_nms else fractions[valid] * sides
    kept = nms(compared, scores[rows], groups, rule.iou_threshold, rule.top_k)
    return Found(boxes[kept], scores[rows[kept]], class_ids[kept], rows[kept])


def _thresholds(class_ids: Array, rule: Rule) -> Array:
    # In FP32 like the scores: 0.7 in FP32 is below 0.7 in FP64, and would fail its own threshold.
    thresholds = np.full(len(class_ids), rule.score_threshold, np.float32)
    for class_id, threshold in rule.class_thresholds.items():
        thresholds[class_ids == class_id] = threshold
    return thresholds
