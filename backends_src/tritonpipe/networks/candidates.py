"""What every head returns, and the box arithmetic that they share."""

import math
from dataclasses import dataclass
from functools import lru_cache

import torch
from torch import Tensor

from tritonpipe.errors import ModelError
from tritonpipe.vision.framing import Size

# torchvision's cap, which keeps a wild offset from becoming infinite.
_MOST_GROWTH = math.log(1000 / 16)


@dataclass(frozen=True)
class HeadContext:
    """What a head is given beside the network's outputs."""

    canvas: Size
    label_count: int | None
    class_count: int | None = None
    """The number of classes, if the file states it and the outputs don't show it."""

    def expect_classes(self, *counts: int) -> None:
        if self.label_count not in (None, *counts):
            raise ModelError(
                f"the network has {counts[0]} classes, but there are {self.label_count} labels; "
                "if it gives only boxes and class scores (no keypoints, angles or masks), set "
                "labels to a list that fits"
            )

    def to_pixels(self, boxes: Tensor) -> Tensor:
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
    """Whether most candidates are noise, to be dropped before they leave the device."""
    logits: bool = False
    """Whether the scores have yet to go through a sigmoid, which only those that are kept need."""
    coefficients: Tensor | None = None
    """[B,N,K], of a segmentation export: each box's weights for the mask prototypes."""


def cxcywh_to_xyxy(boxes: Tensor) -> Tensor:
    centre, half = boxes[..., :2], boxes[..., 2:] / 2
    return torch.cat([centre - half, centre + half], dim=-1)


def anchored_boxes(
    context: HeadContext, offsets: Tensor, anchors: Tensor, *, y_first: bool
) -> Tensor:
    """SSD's box coding, with scales 10 10 5 5, to x1 y1 x2 y2 in canvas pixels.

    Offsets and anchors are [...,N,4]: the centre, then the size, on the same axes.
    """
    scales, to_corners = _box_coding(context.canvas, y_first, offsets.device)
    # Each coordinate gets a row of its own: a CPU's vector units are wasted on two values.
    boxes, anchors = offsets.mT.contiguous() / scales, anchors.mT.contiguous()
    centre, size = boxes.chunk(2, dim=-2)
    place, extent = anchors.chunk(2, dim=-2)
    centre.mul_(extent).add_(place)
    size.clamp_(max=_MOST_GROWTH).exp_().mul_(extent)
    return (to_corners @ boxes).mT


@lru_cache(maxsize=16)
def _box_coding(canvas: Size, y_first: bool, device: torch.device) -> tuple[Tensor, Tensor]:
    """The scales [4,1], and the matrix [4,4] from a centre and a size to corners in pixels."""
    units = torch.eye(4, device=device)[:, [1, 0, 3, 2] if y_first else slice(None)]
    to_corners = HeadContext(canvas, None).to_pixels(cxcywh_to_xyxy(units)).T.contiguous()
    return units.new_tensor([[10], [10], [5], [5]]), to_corners


def without_background(
    context: HeadContext, boxes: Tensor, scores: Tensor, unlabelled: int
) -> Candidates:
    """Candidates from an SSD's scores, whose column 0 is the background.

    A label table may or may not have a line for the background. With no table, column 1 is
    class `unlabelled`.
    """
    columns = scores.shape[2]
    context.expect_classes(columns - 1, columns)
    foreground = unlabelled if context.label_count is None else int(context.label_count == columns)
    scores[..., 0] = -torch.inf  # Cheaper than a copy without it.
    return Candidates(boxes, scores, first_class=foreground - 1)
