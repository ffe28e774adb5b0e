"""timm's ResNet with each convolution, its shortcut and its ReLU in one kernel."""

from typing import Any

from timm.models.resnet import Bottleneck
from torch import Tensor, nn

from tritonpipe.networks.engines.onednn import FusedConv

_PLAIN_LAYERS = (Bottleneck, nn.Conv2d, nn.ReLU, nn.Identity, nn.Sequential)


class FusedBottleneck(nn.Module):
    def __init__(self, block: Any) -> None:
        super().__init__()
        self.inner = nn.Sequential(FusedConv(block.conv1), FusedConv(block.conv2))
        self.widen = FusedConv(block.conv3)
        self.shortcut = FusedConv(block.downsample[0], False) if block.downsample else nn.Identity()

    def forward(self, maps: Tensor) -> Tensor:
        result: Tensor = self.widen(self.inner(maps), self.shortcut(maps))
        return result


def fuse_bottlenecks(backbone: nn.Module) -> None:
    """In place, once batch norms are folded. A block with any other kind of layer is left."""
    for stage in list(backbone.modules()):
        for name, block in list(stage.named_children()):
            if isinstance(block, Bottleneck) and _is_plain(block):
                setattr(stage, name, FusedBottleneck(block))


def _is_plain(block: Any) -> bool:
    pools_first = block.downsample and not isinstance(block.downsample[0], nn.Conv2d)
    return not pools_first and all(type(layer) in _PLAIN_LAYERS for layer in block.modules())
