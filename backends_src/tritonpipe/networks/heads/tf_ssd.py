"""A TensorFlow detector with its own post-processing, which gives the four layers already."""

import torch
from torch import Tensor

from tritonpipe.networks.heads.candidates import Candidates, Setup


def decode(
    setup: Setup, count: Tensor, scores: Tensor, classes: Tensor, boxes_yxyx: Tensor
) -> Candidates:
    real = _real_rows(count, scores)
    boxes = setup.pixels(boxes_yxyx[..., [1, 0, 3, 2]])
    return Candidates(boxes, scores.where(real, torch.nan), classes, dense=False)


def without_padding(
    count: Tensor, scores: Tensor, classes: Tensor, boxes_yxyx: Tensor
) -> tuple[Tensor, ...]:
    """The same layers, with zeros in the rows past the count."""
    real = _real_rows(count, scores)
    return (
        count,
        scores.where(real, 0),
        classes.where(real, 0),
        boxes_yxyx.where(real[..., None], 0),
    )


def _real_rows(count: Tensor, scores: Tensor) -> Tensor:
    """A mask [B,N]. The rows past the count are padding, and may hold anything."""
    return torch.arange(scores.shape[1], device=scores.device) < count.reshape(-1, 1).trunc()
