import numpy as np

from tritonpipe import Detections, InvalidInput


def clean(text: str) -> str:
    if not text.strip("#"):
        raise InvalidInput("there is no text")
    return text.replace("#", "")


def measure(image: np.ndarray, detections: Detections, scale: int = 1):
    boxes = [found.box for found in detections.detections]
    return [scale * (x2 - x1) * (y2 - y1) for x1, y1, x2, y2 in boxes], image.shape[1]
