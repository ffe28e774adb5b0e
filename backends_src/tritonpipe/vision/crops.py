"""Which detections a cascade passes on, and which pixels of the picture go with each."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from tritonpipe.contract.results import Detection
from tritonpipe.contract.settings import CropRule
from tritonpipe.vision.framing import Size


class Choice(NamedTuple):
    indices: list[int]
    """Of the detections to crop, best score first."""
    left_out: int
    """How many more there would be without `max_crops`."""


def choose(detections: Sequence[Detection], rule: CropRule, class_ids: Collection[int]) -> Choice:
    """`class_ids` stands for the rule's classes. If it is empty, every class is taken."""

    def wanted(found: Detection) -> bool:
        x1, y1, x2, y2 = found.box
        large = min(x2 - x1, y2 - y1) >= rule.min_side
        return large and (not class_ids or found.class_id in class_ids)

    indices = [index for index, found in enumerate(detections) if wanted(found)]
    best = sorted(indices, key=lambda index: -detections[index].score)[: rule.max_crops]
    return Choice(best, len(indices) - len(best))


def window(box_xyxy: Sequence[float], margin: float, picture: Size) -> tuple[slice, slice]:
    """The rows and columns of a box that has grown by `margin` of its size on every side.

    Edges are rounded as Pillow's `crop` rounds them. The window lies within the picture, and has
    at least one pixel.
    """

    def span(low: float, high: float, side: int) -> slice:
        extra = margin * (high - low)
        start = min(max(round(low - extra), 0), side - 1)
        return slice(start, min(max(round(high + extra), start + 1), side))

    x1, y1, x2, y2 = box_xyxy
    return span(y1, y2, picture.height), span(x1, x2, picture.width)
