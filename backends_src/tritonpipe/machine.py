"""What this machine offers, found without importing torch."""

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
