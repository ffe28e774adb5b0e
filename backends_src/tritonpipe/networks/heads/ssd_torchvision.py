"""torchvision's SSD300 and SSDLite320: offsets `dx dy dw dh` from default boxes, and a softmax."""

from functools import cache

import torch
from torch import Tensor
from torchvision.models.detection.anchor_utils import DefaultBoxGenerator
from torchvision.models.detection.image_list import ImageList
from torchvision.ops import box_convert

from tritonpipe.networks.heads.candidates import (
    Candidates,
    Setup,
    anchored_boxes,
    without_background,
)


def decode(setup: Setup, logits: Tensor, offsets: Tensor) -> Candidates:
    anchors = _default_boxes(offsets.shape[1], offsets.device)
    boxes = anchored_boxes(setup, offsets, anchors, y_first=False)
    return without_background(setup, boxes, logits.softmax(dim=2), unlabelled=1)


@cache
def _default_boxes(count: int, device: torch.device) -> Tensor:
    """`cx cy w h` as fractions. Their count tells the two networks apart, exported or not."""
    if count == 8732:
        side, grids = 300, (38, 19, 10, 5, 3, 1)
        generator = DefaultBoxGenerator(
            [[2], [2, 3], [2, 3], [2, 3], [2], [2]],
            scales=[0.07, 0.15, 0.33, 0.51, 0.69, 0.87, 1.05],
            steps=[8, 16, 32, 64, 100, 300],
        )
    else:
        side, grids = 320, (20, 10, 5, 3, 2, 1)
        generator = DefaultBoxGenerator([[2, 3]] * 6, min_ratio=0.2, max_ratio=0.95)
    picture = ImageList(torch.empty(1, 3, side, side), [(side, side)])
    [boxes] = generator(picture, [torch.empty(1, 1, cells, cells) for cells in grids])
    anchors: Tensor = box_convert(boxes, "xyxy", "cxcywh") / side
    return anchors.to(device)
