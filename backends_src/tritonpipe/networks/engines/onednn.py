"""oneDNN's kernels for x86, called as Inductor's generated code calls them, with no compiler.

Where it pays, weights are laid out for the kernel once rather than in every call. An activation or
a shortcut is applied while the result is still in registers.

The kernels are private to torch. So they are tried before use, and if they have changed, this
engine accepts no network.
"""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING, Literal

import torch
from torch import Tensor, nn

from tritonpipe.errors import gist
from tritonpipe.networks.cpu_features import has_onednn
from tritonpipe.networks.engines.interface import Engine

if TYPE_CHECKING:
    from tritonpipe.networks.runtime import Runtime, Traits

# oneDNN picks a weight layout by the number of rows; this one is good from 10 to 1000.
_USUAL_ROWS = 32
# On feature maps with more pixels than this in all, laying out a convolution's weight is too little
# of its time to be worth the memory of a packed copy.
_MOST_PIXELS_TO_PACK = 512
# torch packs a linear layer's weight in every call. Below this size that costs a short text little.
_SMALL_WEIGHT = 2**20
_RESNET_LAYERS = (nn.Conv2d, nn.ReLU, nn.Identity)
# By name, since importing timm would cost a text model seconds. Each block has the name of its
# shortcut, and is convolutions with a ReLU after each, the last of which follows the sum.
_RESNET_BLOCKS = {
    "timm.models.resnet.BasicBlock": "downsample",
    "timm.models.resnet.Bottleneck": "downsample",
    "transformers.models.resnet.modeling_resnet.ResNetBasicLayer": "shortcut",
    "transformers.models.resnet.modeling_resnet.ResNetBottleNeckLayer": "shortcut",
}

log = logging.getLogger(__name__)


class OneDnn(Engine):
    name = "oneDNN"

    def accepts(self, traits: Traits, runtime: Runtime) -> bool:
        return traits.fusable and runtime.device.type == "cpu" and can_fuse(runtime.dtype)

    def fuse(self, module: nn.Module, runtime: Runtime) -> None:
        for parent in list(module.modules()):
            for name, block in list(parent.named_children()):
                if fused := _fused_resnet_block(block):
                    setattr(parent, name, fused)
        fuse_linears(module)


def can_fuse(dtype: torch.dtype) -> bool:
    """Whether this CPU and this version of torch have working kernels for that precision."""
    if not has_onednn():
        return False
    try:
        native = dtype == torch.bfloat16 and torch.ops.mkldnn._is_mkldnn_bf16_supported()
        if not (native or dtype == torch.float32):
            return False
        _compare_with_plain_torch(dtype)
    except (AttributeError, TypeError, RuntimeError) as error:
        log.warning("running in torch, since its oneDNN kernels have changed: %s", gist(error))
        return False
    return True


@torch.no_grad()
def _compare_with_plain_torch(dtype: torch.dtype) -> None:
    """Raise unless each fused layer computes what the layers that it replaces do."""
    linear, conv = nn.Linear(8, 8, dtype=dtype), nn.Conv2d(8, 8, 3, padding=1, dtype=dtype)
    rows = torch.linspace(-2, 2, 32, dtype=dtype).view(4, 8)
    maps = rows.view(1, 2, 2, 8).permute(0, 3, 1, 2)
    large = rows.repeat(_MOST_PIXELS_TO_PACK, 1).view(1, -1, 4, 8).permute(0, 3, 1, 2)
    for fused, plain in (
        (FusedLinear(linear, "gelu")(rows), nn.functional.gelu(linear(rows))),
        (FusedConv(conv)(maps), conv(maps).relu()),
        (FusedConv(conv)(maps, maps.clone()), (conv(maps) + maps).relu()),
        (FusedConv(conv)(large, large.clone()), (conv(large) + large).relu()),
    ):
        if not fused.allclose(plain, rtol=0.05, atol=0.05):
            raise RuntimeError("a fused layer gives another result")


def _has_avx2_but_no_avx512() -> bool:
    return torch.backends.cpu.get_cpu_capability() == "AVX2"


def _fused_resnet_block(block: nn.Module) -> FusedResNetBlock | None:
    """None unless it is a block of a ResNet, with its batch norms folded and no other layers."""
    shortcut = _RESNET_BLOCKS.get(f"{type(block).__module__}.{type(block).__name__}")
    if shortcut is None:
        return None
    layers = {name: layer for name, layer in block.named_modules() if not list(layer.children())}
    if not all(type(layer) in _RESNET_LAYERS for layer in layers.values()):
        return None
    convs = {name: layer for name, layer in layers.items() if isinstance(layer, nn.Conv2d)}
    beside = [convs.pop(name) for name in list(convs) if name.startswith(shortcut)]
    return FusedResNetBlock(list(convs.values()), *beside)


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
        self._packed: tuple[object, Tensor] | None = None

    def forward(self, maps: Tensor, shortcut: Tensor | None = None) -> Tensor:
        """The sum is written into `shortcut`."""
        kernels, maps = torch.ops.mkldnn, maps.to(self._weight.dtype)
        layer = (maps, self._weight_for(maps.shape), self._bias, *self._geometry)
        result: Tensor = (
            kernels._convolution_pointwise(*layer, self._activation, [], "")
            if shortcut is None
            else kernels._convolution_pointwise_.binary(
                shortcut, *layer, "add", 1.0, self._activation, [], None
            )
        )
        return result

    def _weight_for(self, shape: torch.Size) -> Tensor:
        """Plain, for oneDNN to lay out in the call, or else packed for this very shape.

        The layout depends on the shape and the threads. oneDNN accepts a weight that was packed
        for others, but converts it thirty times slower than a plain one, in every call.
        """
        if shape.numel() // shape[1] > _MOST_PIXELS_TO_PACK:
            self._packed = None
            return self._weight
        key, packed = (shape, torch.get_num_threads()), self._packed
        if packed is None or packed[0] != key:
            pack = torch.ops.mkldnn._reorder_convolution_weight
            packed = self._packed = key, pack(self._weight, *self._geometry, shape)
        return packed[1]


class FusedResNetBlock(nn.Module):
    """A ResNet block with each convolution, its shortcut and its ReLU in one kernel."""

    def __init__(self, convs: list[nn.Conv2d], shortcut: nn.Conv2d | None = None) -> None:
        super().__init__()
        self.inner = nn.Sequential(*map(FusedConv, convs[:-1]))
        self.last = FusedConv(convs[-1])
        self.shortcut = FusedConv(shortcut, relu=False) if shortcut else nn.Identity()

    def forward(self, maps: Tensor) -> Tensor:
        result: Tensor = self.last(self.inner(maps), self.shortcut(maps))
        return result


def fuse_linears(network: nn.Module) -> None:
    """Replace linear layers, in place. In a sequence, a GELU after one may go with it."""
    # With AVX2 alone, torch's own GELU beats oneDNN's, and so does its product of many rows.
    avx2 = _has_avx2_but_no_avx512()
    for parent in list(network.modules()):
        children = list(parent.named_children())
        for (name, layer), (after, then) in zip(
            children, [*children[1:], ("", None)], strict=False
        ):
            if type(layer) is not nn.Linear or (avx2 and layer.weight.numel() < _SMALL_WEIGHT):
                continue
            gelu = isinstance(parent, nn.Sequential) and isinstance(then, nn.GELU)
            gelu = gelu and not avx2
            setattr(parent, name, FusedLinear(layer, "gelu" if gelu else "none"))
            if gelu:
                setattr(parent, after, nn.Identity())
