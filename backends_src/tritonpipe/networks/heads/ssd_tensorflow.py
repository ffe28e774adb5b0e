"""TensorFlow's SSD before its post-processing: offsets `ty tx th tw` from anchors, and sigmoids."""

from dataclasses import replace
from functools import cache

import torch
from torch import Tensor

from tritonpipe.networks.heads.candidates import (
    Candidates,
    Setup,
    anchored_boxes,
    without_background,
)


def decode(
    setup: Setup, logits: Tensor, offsets: Tensor, anchors: Tensor | None = None
) -> Candidates:
    anchors = usual_anchors(offsets.device) if anchors is None else anchors
    boxes = anchored_boxes(setup, offsets, anchors, y_first=True)
    return replace(without_background(setup, boxes, logits, unlabelled=0), logits=True)


@cache
def usual_anchors(device: torch.device) -> Tensor:
    """The 1917 anchors, `cy cx h w`, that the zoo's SSDs have at 300x300."""
    scales = [0.2, 0.35, 0.5, 0.65, 0.8, 0.95, 1.0]
    anchors = []
    for level, cells in enumerate((19, 10, 5, 3, 2, 1)):
        scale = scales[level]
        shapes = [(scale, aspect) for aspect in (1, 2, 1 / 2, 3, 1 / 3)]
        shapes.append(((scale * scales[level + 1]) ** 0.5, 1))
        if level == 0:
            shapes = [(0.1, 1), (scale, 2), (scale, 1 / 2)]
        anchors += [
            ((row + 0.5) / cells, (column + 0.5) / cells, side / aspect**0.5, side * aspect**0.5)
            for row in range(cells)
            for column in range(cells)
            for side, aspect in shapes
        ]
    return torch.tensor(anchors, device=device)
