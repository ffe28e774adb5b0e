"""A TensorFlow detector with its own post-processing, which gives the four layers already."""

import torch
from torch import Tensor

from tritonpipe.networks.heads.candidates import Candidates, Setup


def decode(
    setup: Setup, count: Tensor, scores: Tensor, classes: Tensor, boxes_yxyx: Tensor
) -> Candidates:
    real = torch.arange(scores.shape[1], device=scores.device) < count.reshape(-1, 1).trunc()
    boxes = setup.pixels(boxes_yxyx[..., [1, 0, 3, 2]])
    return Candidates(boxes, scores.where(real, torch.nan), classes, dense=False)
