"""Filters detections by their masks."""

from dataclasses import replace

from tritonpipe import Detections


def drop_specks(detections: Detections, min_area: int = 100) -> Detections:
    """Keeps the objects that cover at least `min_area` pixels."""
    kept = (found for found in detections.detections if found.mask and found.mask.area >= min_area)
    return replace(detections, detections=tuple(kept))
