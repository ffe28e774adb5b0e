"""Puts a torch classifier or embedder on its device, in its precision and its engine."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from tritonpipe.contract.settings import Compute
from tritonpipe.networks.network import VECTOR, Network
from tritonpipe.networks.outputs import Outputs
from tritonpipe.networks.runtime import Traits, choose_runtime


def vector_network(
    model: nn.Module,
    run: Callable[[Tensor], Tensor],
    settings: Compute,
    device: torch.device,
    *,
    tuned: bool,
) -> Network:
    """`run` gives [B,D]. A `tuned` model may run in half precision, and have its layers fused."""
    traits = Traits(("fp16", "bf16"), fusable=True) if tuned else Traits()
    runtime = choose_runtime(device, settings, traits)
    runtime.place(model)

    def forward(pixels: Tensor) -> Outputs:
        with runtime.autocast():
            return {VECTOR: run(pixels).float()}

    return Network(forward, runtime)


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
