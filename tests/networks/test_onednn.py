import platform

import pytest
import timm
import torch
import transformers
from timm.models.resnet import BasicBlock, Bottleneck
from torch import nn

from tests.support.tiny_images import seeded
from tritonpipe.contract.settings import Compute
from tritonpipe.networks.batch_norm import fold_batch_norms
from tritonpipe.networks.engines import onednn
from tritonpipe.networks.runtime import Traits, choose_runtime

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs oneDNN on x86")


def fusing_runtime():
    return choose_runtime(torch.device("cpu"), Compute(), Traits(fusable=True))


@pytest.mark.parametrize(
    ("avx2_alone", "kinds"),
    [
        (False, [onednn.FusedLinear, nn.Identity, onednn.FusedLinear]),
        (True, [onednn.FusedLinear, nn.GELU, nn.Linear]),
    ],
)
@torch.no_grad()
def test_layers_are_fused_where_that_is_fast_with_the_same_result(monkeypatch, avx2_alone, kinds):
    torch.manual_seed(0)
    layers = nn.Sequential(nn.Linear(512, 2048), nn.GELU(), nn.Linear(2048, 16))
    rows = torch.randn(25, 512)
    expected = layers(rows)

    monkeypatch.setattr(onednn, "_has_avx2_but_no_avx512", lambda: avx2_alone)
    fusing_runtime().place(layers)

    torch.testing.assert_close(layers(rows), expected)
    assert list(map(type, layers)) == kinds


@torch.no_grad()
def test_a_weight_is_packed_for_each_new_small_shape_and_for_no_large_one(monkeypatch):
    pack, packed_for = torch.ops.mkldnn._reorder_convolution_weight, []

    def spy(*arguments):
        packed_for.append(tuple(arguments[-1][2:]))
        return pack(*arguments)

    monkeypatch.setattr(torch.ops.mkldnn, "_reorder_convolution_weight", spy)
    torch.manual_seed(0)
    conv = nn.Conv2d(64, 96, 1).to(memory_format=torch.channels_last)
    fused = onednn.FusedConv(conv)
    for size in [(20, 20), (25, 34), (7, 7), (7, 7), (5, 5), (25, 25)]:
        maps = torch.randn(1, 64, *size)
        torch.testing.assert_close(fused(maps), conv(maps).relu(), atol=1e-4, rtol=1e-4)
    assert packed_for == [(20, 20), (7, 7), (5, 5)]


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


def transformers_resnet(**keys):
    config = transformers.ResNetConfig(
        embedding_size=8, hidden_sizes=[8, 16], depths=[2, 2], **keys
    )
    return transformers.ResNetModel(config).encoder.stages


def timm_resnet(block, **keys):
    return timm.models.ResNet(block, (2, 2, 1, 1), channels=(8, 8, 8, 8), in_chans=8, **keys)


@pytest.mark.parametrize(
    ("build", "fused"),
    [
        (lambda: nn.Sequential(*transformers_resnet()), 4),
        (lambda: nn.Sequential(*transformers_resnet(layer_type="basic")), 4),
        (lambda: nn.Sequential(*transformers_resnet(hidden_act="gelu")), 0),
        (lambda: timm_resnet(Bottleneck), 6),
        (lambda: timm_resnet(BasicBlock), 6),
        (lambda: timm_resnet(BasicBlock, avg_down=True), 3),  # Three shortcuts pool first.
        (lambda: timm_resnet(Bottleneck, block_args={"attn_layer": "se"}), 0),
    ],
)
@torch.no_grad()
def test_plain_resnet_blocks_are_fused_with_the_same_result(build, fused):
    network, maps = seeded(build), torch.randn(2, 8, 32, 32)
    expected = network(maps)

    fold_batch_norms(network)
    fusing_runtime().place(network)

    torch.testing.assert_close(network(maps), expected, atol=1e-4, rtol=1e-4)
    assert sum(isinstance(part, onednn.FusedResNetBlock) for part in network.modules()) == fused
