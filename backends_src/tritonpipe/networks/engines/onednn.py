"""oneDNN's kernels for x86, called as Inductor's generated code calls them, with no compiler.

Weights are laid out for the kernel once rather than in every call, and an activation or a
shortcut is applied while the result is still in registers.
"""

import platform
from collections.abc import Callable
from typing import Literal

import torch
from torch import Tensor, nn

# oneDNN picks a weight layout by the number of rows; this one is good from 10 to 1000.
_USUAL_ROWS = 32
_MANY_ROWS = 80


def can_fuse(dtype: torch.dtype) -> bool:
    if platform.machine() != "x86_64" or not torch.backends.mkldnn.is_available():
        return False
    lowered = dtype == torch.bfloat16 and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    return bool(lowered or dtype == torch.float32)


def plain_wins_on_many_rows(dtype: torch.dtype) -> bool:
    """With AVX2 alone, MKL's product is a fifth faster than oneDNN's; a fused GELU is slow too."""
    narrow = torch.backends.cpu.get_cpu_capability() == "AVX2"
    return narrow and dtype == torch.float32 and torch.backends.mkl.is_available()


class FusedLinear(nn.Module):
    def __init__(self, linear: nn.Linear, activation: Literal["none", "gelu"] = "none") -> None:
        super().__init__()
        self._weight = torch.ops.mkldnn._reorder_linear_weight(linear.weight, _USUAL_ROWS)
        self._bias = None if linear.bias is None else linear.bias.clone()
        self._activation = activation
        self._approximation = "none" if activation == "gelu" else ""

    def forward(self, rows: Tensor) -> Tensor:
        result: Tensor = torch.ops.mkldnn._linear_pointwise(
            rows.to(self._weight.dtype),
            self._weight,
            self._bias,
            self._activation,
            [],
            self._approximation,
        )
        return result


class FusedConv(nn.Module):
    """A convolution, then the shortcut's sum if it is given one, then a ReLU."""

    def __init__(self, conv: nn.Conv2d, relu: bool = True) -> None:
        super().__init__()
        self._weight, self._bias = conv.weight.data, conv.bias
        self._geometry = (conv.padding, conv.stride, conv.dilation, conv.groups)
        self._activation = "relu" if relu else "none"

    def forward(self, maps: Tensor, shortcut: Tensor | None = None) -> Tensor:
        """The sum is written into `shortcut`."""
        kernels, maps = torch.ops.mkldnn, maps.to(self._weight.dtype)
        if not self._weight.is_mkldnn:  # The right layout is known only with an input's shape.
            self._weight = kernels._reorder_convolution_weight(
                self._weight, *self._geometry, maps.shape
            )
        layer = (maps, self._weight, self._bias, *self._geometry)
        result: Tensor = (
            kernels._convolution_pointwise(*layer, self._activation, [], "")
            if shortcut is None
            else kernels._convolution_pointwise_.binary(
                shortcut, *layer, "add", 1.0, self._activation, [], None
            )
        )
        return result


class FusedForFewRows(nn.Module):
    """Layers that are fused for a few rows, and plain for many. It holds their weights twice."""

    def __init__(self, *layers: nn.Module) -> None:
        super().__init__()
        # Not a child, so `fuse_linears` leaves it alone.
        self._plain: Callable[[Tensor], Tensor] = nn.Sequential(*layers).forward
        self._fused = nn.Sequential(*layers)
        fuse_linears(self._fused)

    def forward(self, rows: Tensor) -> Tensor:
        result: Tensor = (self._fused if len(rows) < _MANY_ROWS else self._plain)(rows)
        return result


def fuse_linears(network: nn.Module) -> None:
    """Replace every linear layer, in place. In a sequence, a GELU after one goes with it."""
    for parent in list(network.modules()):
        children = list(parent.named_children())
        for (name, layer), (after, then) in zip(
            children, [*children[1:], ("", None)], strict=False
        ):
            if type(layer) is not nn.Linear:
                continue
            gelu = isinstance(parent, nn.Sequential) and isinstance(then, nn.GELU)
            setattr(parent, name, FusedLinear(layer, "gelu" if gelu else "none"))
            if gelu:
                setattr(parent, after, nn.Identity())
