import pytest
import torch
from torch import nn

from tritonpipe.networks.engines.onednn import FusedForFewRows, can_fuse, fuse_linears


@pytest.mark.skipif(not can_fuse(torch.float32), reason="needs oneDNN on x86")
@pytest.mark.parametrize(("count", "fused"), [(1, True), (25, True), (400, False)])
@torch.inference_mode()
def test_few_rows_are_fused_and_many_are_not_with_the_same_result(count, fused):
    torch.manual_seed(0)
    layers = nn.Sequential(nn.Linear(16, 64), nn.GELU(), nn.Linear(64, 16))
    rows = torch.randn(count, 16)
    expected = layers(rows)
    plain_calls = []
    layers[0].register_forward_hook(lambda *_: plain_calls.append(1))

    network = nn.Sequential(FusedForFewRows(*layers))
    fuse_linears(network)

    torch.testing.assert_close(network(rows), expected)
    assert plain_calls == ([] if fused else [1])
