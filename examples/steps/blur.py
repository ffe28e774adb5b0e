"""Blurs the persons that a detector found."""

import math

import cv2
import numpy as np

from tritonpipe import Detections


def blur_persons(image: np.ndarray, detections: Detections, blocks: int = 8) -> tuple[bytes, int]:
    """A JPEG in which each person is just `blocks` by `blocks` colours, and how many there are."""
    persons = [found.box for found in detections.detections if found.label == "person"]
    for x1, y1, x2, y2 in persons:
        region = image[int(y1) : math.ceil(y2), int(x1) : math.ceil(x2)]
        if region.size:
            coarse = cv2.resize(region, (blocks, blocks), interpolation=cv2.INTER_AREA)
            region[:] = cv2.resize(coarse, region.shape[1::-1])
    _, jpeg = cv2.imencode(".jpg", cv2.cvtColor(image, cv2.COLOR_RGB2BGR))
    return jpeg.tobytes(), len(persons)
