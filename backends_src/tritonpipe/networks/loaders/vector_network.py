"""Puts a torch classifier or embedder on its device, in its precision and its engine."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from tritonpipe.contract.settings import Compute
from tritonpipe.models.image_card import ImageCard
from tritonpipe.networks.network import VECTOR, Network, convert_network
from tritonpipe.networks.outputs import Outputs
from tritonpipe.networks.runtime import Traits, choose_runtime

# Both keep their accuracy in half precision, and their passes only call their layers.
TRANSFORMER = Traits(("fp16", "bf16"), fusable=True)
RESNET = Traits(("fp16", "bf16"), fusable=True, convertible=True)


def vector_network(
    model: nn.Module,
    run: Callable[[Tensor], Tensor],
    card: ImageCard,
    traits: Traits,
    settings: Compute,
    device: torch.device,
) -> Network:
    """`run` gives [B,D]."""
    runtime = choose_runtime(device, settings, traits)
    runtime.place(model)

    def forward(pixels: Tensor) -> Outputs:
        with runtime.autocast():
            return {VECTOR: run(pixels).float()}

    return convert_network(forward, card.crop.size, card.source.path, runtime)


class Fp32Linear(nn.Module):
    """A linear layer that stays in FP32, whatever the precision of the rest."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.weight, self.bias = linear.weight, linear.bias

    def forward(self, rows: Tensor) -> Tensor:
        with torch.autocast(rows.device.type, enabled=False):
            return nn.functional.linear(rows.float(), self.weight, self.bias)


def keep_head_in_fp32(model: nn.Module, classes: int) -> None:
    """In BF16 a logit near 10 moves in steps of 0.06, and so its score in steps of 6%."""
    linears = [(name, layer) for name, layer in model.named_modules() if type(layer) is nn.Linear]
    for name, layer in linears[-1:]:
        if layer.out_features == classes:
            model.set_submodule(name, Fp32Linear(layer))
