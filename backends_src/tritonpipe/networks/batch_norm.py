"""Folds batch norms into the convolutions before them."""

from itertools import pairwise
from typing import Any

import torch
from torch import nn


@torch.no_grad()
def fold_batch_norms(network: nn.Module) -> None:
    """Fold each batch norm that is declared right after a convolution, in place.

    That order means "applied to it" in ResNets and MobileNets, but not in every network.
    """
    for parent in list(network.modules()):
        for (_, conv), (name, norm) in pairwise(list(parent.named_children())):
            if type(conv) is nn.Conv2d and _is_batch_norm(norm):
                _fold(conv, norm)
                setattr(parent, name, nn.Identity())


def _is_batch_norm(module: nn.Module) -> bool:
    return type(module) is nn.BatchNorm2d or type(module).__name__.endswith("FrozenBatchNorm2d")


def _fold(conv: nn.Conv2d, norm: Any) -> None:
    scale = norm.weight * torch.rsqrt(norm.running_var + getattr(norm, "eps", 1e-5))
    bias = 0 if conv.bias is None else conv.bias
    conv.weight = nn.Parameter(conv.weight * scale[:, None, None, None])
    conv.bias = nn.Parameter((bias - norm.running_mean) * scale + norm.bias)
