import platform

import pytest
import torch
from torch import nn

from tritonpipe.contract.settings import Compute
from tritonpipe.networks.engines import onednn
from tritonpipe.networks.runtime import Traits, choose_runtime

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs oneDNN on x86")


def fusing_runtime():
    return choose_runtime(torch.device("cpu"), Compute(), Traits(fusable=True))


@pytest.mark.parametrize(("count", "fused"), [(1, True), (25, True), (400, False)])
@torch.inference_mode()
def test_few_rows_are_fused_and_many_are_not_with_the_same_result(monkeypatch, count, fused):
    torch.manual_seed(0)
    layers = nn.Sequential(nn.Linear(16, 64), nn.GELU(), nn.Linear(64, 16))
    rows = torch.randn(count, 16)
    expected = layers(rows)
    plain_calls = []
    layers[0].register_forward_hook(lambda *_: plain_calls.append(1))

    monkeypatch.setattr(onednn, "_plain_wins_on_many_rows", lambda dtype: True)
    network = nn.Sequential(layers)
    fusing_runtime().place(network)

    torch.testing.assert_close(network(rows), expected)
    assert plain_calls == ([] if fused else [1])


@pytest.mark.parametrize(
    "changed",
    [None, lambda rows: rows, lambda rows, *_: rows],
    ids=["gone", "other arguments", "another result"],
)
def test_plain_torch_takes_over_if_a_private_kernel_changes(monkeypatch, caplog, changed):
    assert fusing_runtime().engine.name == "oneDNN"
    monkeypatch.setattr(torch.ops.mkldnn, "_linear_pointwise", changed)
    assert fusing_runtime().engine.name == "torch"
    assert "oneDNN kernels have changed" in caplog.text
