import pytest
import torch

from tritonpipe.contract.settings import Compute
from tritonpipe.networks.runtime import choose_runtime


@pytest.mark.parametrize(
    ("device", "native_bf16", "asked", "harmless", "expected"),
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
def test_auto_lowers_precision_only_where_it_is_native_and_harmless(
    monkeypatch, device, native_bf16, asked, harmless, expected
):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": native_bf16})
    settings = Compute(precision=asked)
    assert choose_runtime(torch.device(device), settings, harmless).dtype == expected
