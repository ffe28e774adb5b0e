"""oneDNN's kernels for x86, called as Inductor's generated code calls them, with no compiler.

Weights are laid out for the kernel once rather than in every call, and an activation or a
shortcut is applied while the result is still in registers.
"""

import platform
from typing import Literal

import torch
from torch import Tensor, nn

# oneDNN picks a weight layout by the number of rows; this one is good from 10 to 1000.
_USUAL_ROWS = 32


def can_fuse(dtype: torch.dtype) -> bool:
    if platform.machine() != "x86_64" or not torch.backends.mkldnn.is_available():
        return False
    lowered = dtype == torch.bfloat16 and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    return bool(lowered or dtype == torch.float32)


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
