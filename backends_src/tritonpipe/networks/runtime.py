"""Where a network runs, and in what precision."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal

import torch
from torch import nn

from tritonpipe.contract.settings import Compute, Precision
from tritonpipe.networks.engines.onednn import can_fuse

_DTYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}


@dataclass(frozen=True)
class Runtime:
    device: torch.device
    dtype: torch.dtype = torch.float32
    engine: Literal["torch", "oneDNN", "ONNX Runtime"] = "torch"
    threads: int = field(default_factory=torch.get_num_threads)
    tf32: bool = False
    """Whether a GPU may round the factors of FP32 products to TF32, for its tensor cores."""

    @property
    def cuda(self) -> bool:
        return self.device.type == "cuda"

    @contextmanager
    def autocast(self) -> Iterator[None]:
        """Matrix products and convolutions in our precision; sums and norms stay in FP32."""
        lowered = self.dtype != torch.float32
        dtype = self.dtype if lowered else None
        if self.tf32:
            _allow_tf32(True)
        try:
            # The cast cache does not survive CUDA graph capture; `place` makes it needless.
            with torch.autocast(self.device.type, dtype, enabled=lowered, cache_enabled=False):
                yield
        finally:
            if self.tf32:  # The box arithmetic that follows needs every digit.
                _allow_tf32(False)

    def place(self, module: nn.Module) -> None:
        """Move a module to the device, with the weights that `autocast` uses ready for it."""
        module.eval().requires_grad_(False).to(self.device)
        for layer in module.modules():
            if isinstance(layer, nn.Conv2d | nn.Linear):
                # New parameters, because an embedding may share the old ones.
                for name, weight in list(layer.named_parameters(recurse=False)):
                    layout = torch.channels_last if weight.ndim == 4 else torch.preserve_format
                    ready = weight.to(self.dtype, memory_format=layout)
                    setattr(layer, name, nn.Parameter(ready, requires_grad=False))

    def __str__(self) -> str:
        name = next(name for name, dtype in _DTYPES.items() if dtype == self.dtype)
        threads = "" if self.cuda else f" with {self.threads} threads"
        return f"{'tf32' if self.tf32 else name} on {self.device}, {self.engine}{threads}"


def choose_runtime(
    device: torch.device,
    settings: Compute,
    harmless: tuple[Precision, ...] = (),
    *,
    fuses: bool = False,
) -> Runtime:
    """`harmless` lists the lower precisions that keep this network's accuracy.

    With none of them, `auto` on a GPU takes TF32, which has the range of FP32.
    """
    precision = settings.precision
    if precision == "auto":
        native = "fp16" if device.type == "cuda" else "bf16" if has_native_bf16() else "fp32"
        precision = next((lower for lower in harmless if lower == native), "fp32")
    if device.type == "cuda":
        _allow_tf32(False)  # cuDNN's default is to allow it.
    tf32 = device.type == "cuda" and settings.precision == "auto" and precision == "fp32"
    dtype = _DTYPES[precision]
    fused = fuses and settings.engine == "auto" and device.type == "cpu" and can_fuse(dtype)
    return Runtime(device, dtype, "oneDNN" if fused else "torch", tf32=tf32)


def has_native_bf16() -> bool:
    features = torch.cpu.get_capabilities()
    return bool(features.get("avx512_bf16") or features.get("amx_bf16"))


def _allow_tf32(allowed: bool) -> None:
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = allowed
