"""Which low precisions this CPU multiplies natively, as far as oneDNN is allowed to."""

import os
import platform

import torch

_BF16 = ("avx512_bf16", "amx_bf16")
_INT8 = ("avx512_vnni", "avx_vnni", "amx_int8", "dot")
# The values of ONEDNN_MAX_CPU_ISA that rule each out.
_BEFORE_INT8 = ("SSE41", "AVX", "AVX2", "AVX512_CORE")
_BEFORE_BF16 = (*_BEFORE_INT8, "AVX2_VNNI", "AVX2_VNNI_2", "AVX512_CORE_VNNI")


def has_onednn() -> bool:
    """Whether torch has oneDNN's kernels for x86."""
    return platform.machine() == "x86_64" and bool(torch.backends.mkldnn.is_available())


def has_native_bf16() -> bool:
    return _has_any(_BF16) and _isa_limit() not in _BEFORE_BF16


def has_fast_int8() -> bool:
    """Whether it has VNNI, AMX or Arm's dot product."""
    return _has_any(_INT8) and _isa_limit() not in _BEFORE_INT8


def _has_any(features: tuple[str, ...]) -> bool:
    return any(map(torch.cpu.get_capabilities().get, features))


def _isa_limit() -> str:
    return (os.environ.get("ONEDNN_MAX_CPU_ISA") or os.environ.get("DNNL_MAX_CPU_ISA", "")).upper()
