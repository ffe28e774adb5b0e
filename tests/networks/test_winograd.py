import pytest
import torch
from torch import nn

from tritonpipe.networks.winograd import WinogradConv


@pytest.mark.parametrize(
    ("count", "height", "width"),
    [(1, 1, 1), (1, 4, 8), (3, 7, 7), (2, 13, 6), (1, 100, 134), (1, 2, 2000)],
    ids=["a cell", "whole tiles", "a batch", "odd sides", "two bands", "a row wider than a band"],
)
@torch.no_grad()
def test_it_computes_what_the_direct_convolution_does(count, height, width):
    torch.manual_seed(0)
    conv, maps = nn.Conv2d(128, 40, 3, padding=1), torch.randn(count, 128, height, width)
    assert WinogradConv.suits(conv)
    torch.testing.assert_close(WinogradConv(conv)(maps), conv(maps).relu(), atol=2e-4, rtol=0)


@pytest.mark.parametrize(
    "other",
    [
        {"stride": 2},
        {"dilation": 2, "padding": 2},
        {"padding": 0},
        {"groups": 32},
        {"kernel_size": 1},
        {"dtype": torch.bfloat16},
    ],
    ids=str,
)
def test_other_convolutions_do_not_suit_it(other):
    assert not WinogradConv.suits(nn.Conv2d(128, 128, **{"kernel_size": 3, "padding": 1} | other))
