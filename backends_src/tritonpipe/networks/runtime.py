"""Where a network runs, and in what precision."""

from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, Literal

import torch
from torch import nn

from tritonpipe.contract.settings import Compute, Precision
from tritonpipe.networks.fused import can_fuse
from tritonpipe.networks.heap import keep_freed_memory

_DTYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}


@dataclass(frozen=True)
class Runtime:
    device: torch.device
    dtype: torch.dtype = torch.float32
    engine: Literal["torch", "oneDNN", "ONNX Runtime"] = "torch"
    threads: int = field(default_factory=torch.get_num_threads)

    @property
    def cuda(self) -> bool:
        return self.device.type == "cuda"

    def autocast(self) -> AbstractContextManager[Any]:
        """Matrix products and convolutions in our precision; sums and norms stay in FP32."""
        lowered = self.dtype != torch.float32
        # The cast cache does not survive CUDA graph capture; `place` makes it needless.
        dtype = self.dtype if lowered else None
        return torch.autocast(self.device.type, dtype, enabled=lowered, cache_enabled=False)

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
        threads = "" if self.cuda else f", {self.engine} with {self.threads} threads"
        return f"{name} on {self.device}{threads}"


def choose_runtime(
    device: torch.device,
    settings: Compute,
    harmless: tuple[Precision, ...] = (),
    *,
    fuses: bool = False,
) -> Runtime:
    """`harmless` lists the lower precisions that keep this network's accuracy."""
    precision = settings.precision
    if precision == "auto":
        native = "fp16" if device.type == "cuda" else "bf16" if has_native_bf16() else "fp32"
        precision = next((lower for lower in harmless if lower == native), "fp32")
    if device.type == "cuda":
        torch.backends.cudnn.allow_tf32 = False  # FP32 means FP32.
    dtype = _DTYPES[precision]
    fused = fuses and settings.engine == "auto" and device.type == "cpu" and can_fuse(dtype)
    return Runtime(device, dtype, "oneDNN" if fused else "torch")


def has_native_bf16() -> bool:
    features = torch.cpu.get_capabilities()
    return bool(features.get("avx512_bf16") or features.get("amx_bf16"))


def claim(gpu: int | None, threads: int) -> torch.device:
    """Set this process up to run one network, on that GPU if torch can use it."""
    torch.set_num_threads(threads)
    if gpu is not None and torch.cuda.is_available():
        torch.cuda.set_device(gpu)
        return torch.device("cuda", gpu)
    keep_freed_memory()
    return torch.device("cpu")
