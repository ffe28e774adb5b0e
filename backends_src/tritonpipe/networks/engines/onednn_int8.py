"""Linear layers in int8, on oneDNN's kernels for x86, which use VNNI or AMX where a CPU has it.

Each token is rounded on a scale of its own, so its result does not depend on its batch. A few
channels of a transformer are far larger than the rest, and would make that scale too coarse for
the others. So each channel is first centred and evened out, and the weights make up for that
(SmoothQuant).

The kernels are private to torch. So they are tried before use, and if they have changed, this
engine accepts no network.
"""

from __future__ import annotations

import logging
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

from tritonpipe.errors import gist
from tritonpipe.networks.cpu_features import has_onednn
from tritonpipe.networks.engines.interface import Engine

if TYPE_CHECKING:
    from tritonpipe.networks.runtime import Runtime, Traits

_RANGE_BYTES = 8  # After each row of bytes come its step and its least value, as two FP32s.

log = logging.getLogger(__name__)


class OneDnnInt8(Engine):
    name = "oneDNN"

    def accepts(self, traits: Traits, runtime: Runtime) -> bool:
        return False  # It runs nothing but int8, which `accepts_int8` is asked about.

    def accepts_int8(self, traits: Traits, runtime: Runtime) -> bool:
        return traits.quantisable and can_quantise()

    @torch.no_grad()
    def quantise(self, module: nn.Module, trial: Callable[[], object]) -> None:
        quantised = {}

        def calibrate(name: str, linear: nn.Linear, inputs: tuple[Tensor]) -> None:
            quantised[name] = Int8Linear(linear, *inputs)

        for name, layer in module.named_modules():
            if type(layer) is nn.Linear:
                layer.register_forward_pre_hook(partial(calibrate, name))
        trial()
        for name, layer in quantised.items():
            module.set_submodule(name, layer)


@torch.no_grad()
def can_quantise() -> bool:
    """Whether this CPU and this version of torch have working kernels."""
    if not has_onednn():
        return False
    # The largest bytes meet the largest weights, so a kernel whose sums saturate shows it.
    linear, rows = nn.Linear(64, 64), torch.ones(4, 64).index_fill(1, torch.tensor(0), -1)
    linear.weight.copy_(torch.tensor([0.1, 0.001]).repeat(64, 32))
    try:
        if not Int8Linear(linear, 1 - 2 * torch.eye(64))(rows).allclose(linear(rows), atol=0.05):
            raise RuntimeError("a quantised layer gives another result")
    except (AttributeError, TypeError, RuntimeError) as error:
        log.warning("torch's int8 kernels have changed: %s", gist(error))
        return False
    return True


class Int8Linear(nn.Module):
    """A linear layer from FP32 rows [T,D] to FP32 rows. `sample` is rows like those to come."""

    def __init__(self, linear: nn.Linear, sample: Tensor) -> None:
        super().__init__()
        spread, mean = torch.std_mean(sample, dim=0)
        # A channel that was quiet in the sample may not be so later, and must not be enlarged.
        spread = spread.clamp(min=spread.median())
        self._gain = (linear.weight.norm(dim=0).clamp(min=1e-6) / spread.clamp(min=1e-6)).sqrt()
        self._offset = -mean * self._gain
        self._bias = nn.functional.linear(mean, linear.weight, linear.bias)

        weight = linear.weight / self._gain
        self._weight_steps = _weight_steps(weight)
        whole = (weight / self._weight_steps[:, None]).round_()
        self._weight_sums = whole.sum(1) * self._weight_steps
        self._zero_points = torch.zeros(len(weight), dtype=torch.int64)
        self._weight = torch.ops.onednn.qlinear_prepack(whole.to(torch.int8), None)

    def forward(self, rows: Tensor) -> Tensor:
        """Each row is rounded to `step * whole + least`, where `whole` is bytes.

        Its result is then `step * (whole @ weight) + least * sum(weight) + bias`.
        """
        evened = torch.addcmul(self._offset, rows, self._gain)
        # Made for embedding tables, this finds each row's range and rounds it in a single pass.
        packed = torch.ops.quantized.embedding_bag_byte_prepack(evened)
        whole = packed[:, :-_RANGE_BYTES].contiguous()
        ranges = packed[:, -_RANGE_BYTES:].clone(memory_format=torch.contiguous_format)
        step, least = ranges.view(torch.float32).split(1, dim=1)
        weight = (self._weight, self._weight_steps, self._zero_points)
        # The kernel's own scales and zero points, for its input and its output, are 1 and 0.
        products: Tensor = torch.ops.onednn.qlinear_pointwise(
            whole, 1.0, 0, *weight, None, 1.0, 0, torch.float32, "none", [], ""
        )
        torch.addcmul(self._bias, products, step, out=products)
        return products.addcmul_(least, self._weight_sums)


def _weight_steps(weight: Tensor) -> Tensor:
    """For each output, the finest step at which no two neighbouring weights add up to over 128.

    Without VNNI, the products of two neighbours with bytes are summed in 16 bits, which more would
    overflow. Every CPU gets these steps, so that accuracy measured on one holds on the others.
    """
    pairs = nn.functional.pad(weight.abs(), (0, weight.shape[1] % 2)).view(len(weight), -1, 2)
    return pairs.sum(2).amax(1).clamp(min=1e-12) / 127
