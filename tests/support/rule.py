"""The SSD parse rule, stated as plainly and slowly as possible."""

import math

import numpy as np


def overlap(a, b):
    width = max(0, min(a[2], b[2]) - max(a[0], b[0]))
    height = max(0, min(a[3], b[3]) - max(a[1], b[1]))
    union = (a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - width * height
    return width * height / union if union > 0 else 0


def plain_nms(rows, threshold):
    """Rows are (score, class, box). Python's sort is stable, so ties stay in input order."""
    kept = []
    for row in sorted(rows, key=lambda row: -row[0]):
        if all(other[1] != row[1] or overlap(other[2], row[2]) <= threshold for other in kept):
            kept.append(row)
    return kept


def plain_parse(count, scores, classes, boxes, size, rule):
    height, width = size
    rows = []
    for index, (score, class_id, box) in enumerate(zip(scores, classes, boxes, strict=True)):
        if not index + 1 <= count or not all(map(math.isfinite, (score, class_id, *box))):
            continue
        if not 0 <= class_id < rule.class_count:
            continue
        if score < np.float32(rule.class_thresholds.get(int(class_id), rule.score_threshold)):
            continue
        top, left, bottom, right = (min(max(float(value), 0), 1) for value in box)
        box = (left * width, top * height, right * width, bottom * height)
        if box[2] - box[0] > rule.min_width and box[3] - box[1] > rule.min_height:
            rows.append((float(score), int(class_id), box))
    return plain_nms(rows, rule.iou_threshold)[: rule.top_k]
