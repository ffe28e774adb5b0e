"""Reads a TensorFlow SSD's four output layers. Thresholds, NMS and labels come afterwards."""

from collections.abc import Iterator

import numpy as np

from tritonpipe import PictureSize


def parse(outputs: dict[str, np.ndarray], size: PictureSize) -> Iterator[dict[str, object]]:
    for row in range(int(outputs["num_detections"][0])):
        top, left, bottom, right = outputs["detection_boxes"][row]
        yield {
            "class_id": int(outputs["detection_classes"][row]),
            "score": outputs["detection_scores"][row],
            "box": (left * size.width, top * size.height, right * size.width, bottom * size.height),
        }
