"""What this machine offers, found without importing torch."""

import ctypes
import math
import os
import shutil
from importlib.util import find_spec
from pathlib import Path


def cores() -> int:
    """The cores this process may use, counting a container's CPU quota."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    try:
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        return min(allowed or 1, math.ceil(int(quota) / int(period)))
    except (OSError, ValueError):  # No cgroup v2, or a quota of "max".
        return allowed or 1


def decoder_count(core_count: int) -> int:
    """How many pictures a pipeline decodes at once on a machine with that many cores."""
    return min(max(1, core_count // 2), 8)


def has_gpu() -> bool:
    return bool(shutil.which("nvidia-smi"))


def has_huge_pages() -> bool:
    """Whether the kernel gives them to a process that asks."""
    try:
        return "[never]" not in Path("/sys/kernel/mm/transparent_hugepage/enabled").read_text()
    except OSError:
        return False


def has_onnx_runtime() -> bool:
    return bool(find_spec("onnxruntime") and find_spec("onnx"))


def cache_folder() -> Path:
    """Where downloads and findings are kept between runs."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tritonpipe"


def driver_status() -> str:
    """What NVIDIA's driver says of itself, for a message on why a GPU can't be used."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return "there is no NVIDIA driver: libcuda.so.1 was not found"
    version, error = ctypes.c_int(), ctypes.c_char_p()
    driver.cuDriverGetVersion(ctypes.byref(version))
    status = f"the NVIDIA driver supports CUDA {version.value // 1000}.{version.value % 1000 // 10}"
    if code := driver.cuInit(0):
        driver.cuGetErrorString(code, ctypes.byref(error))
        return f"{status}, and says: {(error.value or b'unknown error').decode()}"
    return status
