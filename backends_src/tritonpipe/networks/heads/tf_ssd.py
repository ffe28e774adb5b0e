"""A TensorFlow detector with its own post-processing, which gives the four layers already."""

import torch
from torch import Tensor

from tritonpipe.errors import ModelError
from tritonpipe.networks.finite import require_finite
from tritonpipe.networks.heads.candidates import Candidates, Setup

# A box may reach beyond the picture, but not by this many pictures.
_LARGEST_FRACTION = 8


def decode(
    setup: Setup, count: Tensor, scores: Tensor, classes: Tensor, boxes_yxyx: Tensor
) -> Candidates:
    real = _real_rows(count, scores)
    boxes = setup.pixels(boxes_yxyx[..., [1, 0, 3, 2]])
    return Candidates(boxes, scores.where(real, torch.nan), classes, dense=False)


def check_layers(layers: dict[str, Tensor]) -> None:
    """Raise unless the real rows are finite, with boxes as fractions. In the order of `decode`."""
    count, scores, classes, boxes = layers.values()
    real = _real_rows(count, scores)
    boxes = boxes.where(real[..., None], 0)
    unpadded = (count, scores.where(real, 0), classes.where(real, 0), boxes)
    require_finite(dict(zip(layers, unpadded, strict=True)))
    # Boxes in pixels would be clipped to nothing, which passes for "nothing here".
    if boxes.numel() and (peak := float(boxes.max())) > _LARGEST_FRACTION:
        raise ModelError(
            f"its boxes reach {peak:.0f}, so they are in pixels, but head tf-ssd reads fractions "
            "of the picture; use head: raw with a parser"
        )


def _real_rows(count: Tensor, scores: Tensor) -> Tensor:
    """A mask [B,N]. The rows past the count are padding, and may hold anything."""
    return torch.arange(scores.shape[1], device=scores.device) < count.reshape(-1, 1).trunc()
