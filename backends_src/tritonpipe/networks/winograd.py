"""A 3x3 convolution in a quarter of the multiplications: Winograd's F(4x4, 3x3).

The feature map is cut into overlapping tiles of 6x6 cells. After a change of basis, the convolution
is one matrix product for each of a tile's 36 cells, and a second change gives 4x4 results.
See Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks", 2016.
"""

import math

import torch
from torch import Tensor, nn

_TILE, _STEP = 6, 4
# With fewer channels, the changes of basis cost what the products save. With more, the weights,
# which grow fourfold, take too much memory.
_CHANNELS = range(128, 257)
# Rows of tiles are taken in bands of about this many values, whose memory is then used again.
_BAND_VALUES = 2**21

# The paper's B transposed, G, and A transposed, each for one side of a tile.
_FOR_INPUT = torch.tensor(
    [
        [4.0, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ]
)
_FOR_WEIGHT = (
    torch.tensor([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
)
_FOR_OUTPUT = torch.tensor(
    [[1.0, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]]
)
_BIAS_CELL = _TILE + 1
"""A tile's cell (1, 1) adds to each of its 4x4 results with a factor of 1, as a bias does."""


class WinogradConv(nn.Module):
    """A convolution and a ReLU. Its rounding error is about 1e-5 of the largest result."""

    @staticmethod
    def suits(conv: nn.Conv2d) -> bool:
        geometry = (conv.kernel_size, conv.padding, conv.stride, conv.dilation, conv.groups)
        return (
            geometry == ((3, 3), (1, 1), (1, 1), (1, 1), 1)
            and conv.in_channels in _CHANNELS
            and conv.weight.dtype == torch.float32  # Half precision can't bear the rounding.
        )

    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__()
        self._into_basis = _FOR_INPUT.kron(_FOR_INPUT)
        self._out_of_basis = _FOR_OUTPUT.kron(_FOR_OUTPUT)
        weight = torch.einsum("ay,oiyx,bx->abio", _FOR_WEIGHT, conv.weight, _FOR_WEIGHT)
        self._weight = weight.flatten(0, 1).contiguous()
        self._bias = 0 if conv.bias is None else conv.bias

    def forward(self, maps: Tensor) -> Tensor:
        count, channels, height, width = maps.shape
        border = (0, 0, 1, 1 + -width % _STEP, 1, 1 + -height % _STEP)
        tiles = nn.functional.pad(maps.permute(0, 2, 3, 1), border)
        tiles = tiles.unfold(1, _TILE, _STEP).unfold(2, _TILE, _STEP)
        down, across = tiles.shape[1:3]  # Of [count, down, across, channels, 6, 6].

        result = maps.new_empty(count, down, _STEP, across, _STEP, self._weight.shape[2])
        bands = math.ceil(tiles.numel() / _BAND_VALUES)
        for band, out in zip(tiles.chunk(bands, 1), result.chunk(bands, 1), strict=True):
            cells = self._into_basis @ band.permute(4, 5, 0, 1, 2, 3).reshape(_TILE**2, -1)
            cells = cells.view(_TILE**2, -1, channels) @ self._weight  # [36, tiles, outputs]
            cells[_BIAS_CELL] += self._bias
            cells = self._out_of_basis @ cells.flatten(1)
            by_cell = out.permute(2, 4, 0, 1, 3, 5)  # [4, 4, count, down, across, outputs]
            torch.clamp_min(cells.view(by_cell.shape), 0, out=by_cell)
        whole = result.view(count, down * _STEP, across * _STEP, -1)
        return whole[:, :height, :width].permute(0, 3, 1, 2)
