"""What every head returns, and the box arithmetic that they share."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from tritonpipe.errors import ModelError
from tritonpipe.vision.framing import Size


@dataclass(frozen=True)
class Setup:
    """What a head knows beside the network's outputs."""

    canvas: Size
    label_count: int | None

    def expect_classes(self, *counts: int) -> None:
        if self.label_count not in (None, *counts):
            raise ModelError(
                f"the network has {counts[0]} classes, but there are {self.label_count} labels; "
                "set labels to a list that fits, or check the head"
            )

    def pixels(self, boxes: Tensor) -> Tensor:
        """Boxes [...,4] with x first, from fractions of the canvas to its pixels."""
        return boxes * boxes.new_tensor((self.canvas.width, self.canvas.height) * 2)


@dataclass(frozen=True)
class Candidates:
    boxes_xyxy: Tensor
    """[B,N,4], in canvas pixels."""
    scores: Tensor
    """[B,N] with `classes`. Without, [B,N,C]: column c is class `first_class + c`."""
    classes: Tensor | None = None
    first_class: int = 0
    dense: bool = True
    """Whether most are noise, to be dropped by threshold before they leave the device."""


def cxcywh_to_xyxy(boxes: Tensor) -> Tensor:
    centre, half = boxes[..., :2], boxes[..., 2:] / 2
    return torch.cat([centre - half, centre + half], dim=-1)


def apply_offsets(offsets: Tensor, anchors: Tensor) -> Tensor:
    """SSD's box coding, with scales 10 10 5 5. All are centre, then size, on the same axes."""
    centre = anchors[..., :2] + offsets[..., :2] / 10 * anchors[..., 2:]
    # The cap is torchvision's: it keeps a wild offset from becoming infinite.
    size = anchors[..., 2:] * (offsets[..., 2:] / 5).clamp(max=math.log(1000 / 16)).exp()
    return torch.cat([centre, size], dim=-1)


def first_foreground_id(setup: Setup, columns: int, unlabelled: int) -> int:
    """SSD's column 0 is the background, and a label table may or may not have a line for it."""
    setup.expect_classes(columns - 1, columns)
    return unlabelled if setup.label_count is None else int(setup.label_count == columns)
