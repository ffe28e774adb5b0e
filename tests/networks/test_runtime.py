import pytest
import torch

from tritonpipe.contract.settings import Compute
from tritonpipe.networks import runtime
from tritonpipe.networks.engines import ENGINES
from tritonpipe.networks.engines.interface import Engine
from tritonpipe.networks.engines.onednn import can_fuse
from tritonpipe.networks.runtime import Traits, choose_runtime


@pytest.mark.parametrize(
    ("device", "native_bf16", "asked", "safe", "expected"),
    [
        ("cpu", False, "auto", ("fp16", "bf16"), torch.float32),
        ("cpu", True, "auto", ("fp16", "bf16"), torch.bfloat16),
        ("cpu", True, "auto", ("fp16",), torch.float32),
        ("cpu", True, "fp32", ("bf16",), torch.float32),
        ("cpu", False, "bf16", (), torch.bfloat16),
        ("cuda", False, "auto", ("fp16",), torch.float16),
        ("cuda", False, "auto", (), torch.float32),
    ],
)
def test_auto_lowers_precision_only_where_it_is_native_and_safe(
    monkeypatch, device, native_bf16, asked, safe, expected
):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": native_bf16})
    settings = Compute(precision=asked)
    assert choose_runtime(torch.device(device), settings, Traits(safe)).dtype == expected


@pytest.mark.parametrize(
    ("device", "settings", "traits", "expected"),
    [
        ("cpu", {}, Traits(), "PlainTorch"),
        ("cpu", {}, Traits(fusable=True), "OneDnn" if can_fuse(torch.float32) else "PlainTorch"),
        ("cpu", {"engine": "torch"}, Traits(fusable=True), "PlainTorch"),
        ("cpu", {}, Traits(convertible=True), "OnnxRuntime"),
        ("cpu", {"precision": "bf16"}, Traits(convertible=True), "PlainTorch"),
        ("cpu", {"engine": "torch"}, Traits(file_format="onnx"), "OnnxRuntime"),
        ("cpu", {}, Traits(file_format="pt2"), "PlainTorch"),
        ("cuda", {}, Traits(fusable=True, convertible=True), "CudaGraphs"),
        ("cuda", {"engine": "torch"}, Traits(file_format="torchscript"), "CudaGraphs"),
        ("cuda", {}, Traits(file_format="onnx"), "OnnxRuntime"),
    ],
)
def test_the_engine_suits_the_network_the_device_and_the_settings(
    device, settings, traits, expected
):
    chosen = choose_runtime(torch.device(device), Compute(**settings), traits)
    assert type(chosen.engine).__name__ == expected


def test_a_new_engine_needs_only_its_class_and_a_place_in_the_table(monkeypatch):
    class Halving(Engine):
        name = "halving"

        def accepts(self, traits, runtime):
            return traits.fusable

        def fuse(self, module, runtime):
            module.weight /= 2

    monkeypatch.setattr(runtime, "ENGINES", (Halving(), *ENGINES))
    chosen = choose_runtime(torch.device("cpu"), Compute(), Traits(fusable=True))
    layer = torch.nn.LayerNorm(1)
    chosen.place(layer)
    assert (layer.weight.item(), "halving" in str(chosen)) == (0.5, True)
