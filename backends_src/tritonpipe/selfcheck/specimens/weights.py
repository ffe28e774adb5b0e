"""Weights that need no download: real ones from the cache, or else seeded random ones."""

import re
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from tritonpipe.models.hub import cached_snapshot

Spread = tuple[float, float]
"""A mean and a standard deviation."""

# Most values pass a ReLU with this mean, so rounding errors don't multiply from layer to layer.
_HIDDEN = (1.5, 1.0)


def link_cached(repo_id: str, link: Path) -> bool:
    """Whether the hub's cache has that model. If so, `link` now points to it."""
    if folder := cached_snapshot(repo_id):
        link.symlink_to(folder)
    return folder is not None


@torch.no_grad()
def calibrate(model: nn.Module, run: Callable[[], object], spreads: Mapping[str, Spread]) -> None:
    """Scale random weights so that the answer depends on the input, as a trained network's does.

    Otherwise activations vanish or explode, and every input gets the same answer. So, during `run`,
    each layer is scaled to give its output a set mean and standard deviation: the first of
    `spreads` whose pattern is in the layer's name, or else a default.
    """
    with ExitStack() as hooks:
        for name, layer in model.eval().named_modules():
            if isinstance(layer, nn.Conv2d):
                nn.init.kaiming_normal_(layer.weight)
            scalable = isinstance(layer, nn.Conv2d | nn.Linear) or hasattr(layer, "running_mean")
            if scalable and layer.bias is not None:
                default = (0.0, 1.0) if isinstance(layer, nn.Linear) else _HIDDEN
                spread = next((s for key, s in spreads.items() if re.search(key, name)), default)
                nn.init.normal_(layer.weight, *((0, 0.02) if layer.weight.ndim > 1 else (1, 0.1)))
                hooks.enter_context(layer.register_forward_hook(partial(_rescale, spread)))
        run()


def _rescale(spread: Spread, layer: Any, inputs: tuple[Tensor, ...], output: Tensor) -> Any:
    channels = output.movedim(-1 if isinstance(layer, nn.Linear) else 1, 0).flatten(1)
    means = channels.mean(1)
    deviation = (channels - means[:, None]).std()
    if deviation < 1e-5:  # Its input is a constant.
        return output
    gain = spread[1] / deviation
    layer.weight *= gain
    layer.bias.copy_((layer.bias - means) * gain + spread[0])
    return layer.forward(*inputs)
