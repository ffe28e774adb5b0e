"""Sets up the threads and the memory allocator of a process that runs a network.

This module is imported before torch, which reads its environment variables only once.
"""

import ctypes
import gc
import os
import sys
from contextlib import suppress

from tritonpipe.machine import has_huge_pages

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -3, -4, -8
_LARGEST_KEPT = 8 * 2**20
# transformers loads these if they can be imported, for training and compiling. They take 0.1 GB.
# This `triton` is torch's GPU compiler, not the server.
_NEEDLESS = ("scipy", "sklearn", "triton")


def set_library_defaults() -> None:
    """Set up torch and the engines. An environment variable that the user has set stays."""
    # By default OpenMP's idle threads spin for milliseconds on cores that the other stages need.
    # This is just long enough to bridge one op and the next.
    os.environ.setdefault("GOMP_SPINCOUNT", "10000")
    # oneDNN keeps a kernel for each shape that it has met, and by default up to a thousand.
    os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "96")
    os.environ.setdefault("LRU_CACHE_CAPACITY", "8")
    # torch then asks for huge pages for its large tensors; see `keep_freed_memory`.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", str(int(has_huge_pages())))
    # ONNX Runtime would report to its makers.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    if "triton_python_backend_utils" in sys.modules:  # The process is a network's stage.
        hide_needless_libraries()


def hide_needless_libraries() -> None:
    """Save their memory, in a process that has no job but a network."""
    for name in _NEEDLESS:
        sys.modules.setdefault(name, None)  # type: ignore[arg-type]


def set_torch_threads(count: int) -> None:
    """Set how many threads torch uses for the ops of the calling thread."""
    import torch

    torch.get_num_threads()  # A thread's first use of torch would undo the next line.
    torch.set_num_threads(count)


def keep_freed_memory() -> None:
    """Make glibc reuse the memory of a network's activations on a CPU.

    By default it hands each large one back to the kernel, which must then fault in and zero the
    next page by page: a quarter of ResNet-50's time. If it keeps them all, their many sizes
    fragment the heap to several times what one pass needs. So it keeps all but the largest, which
    come in huge pages and so with few faults.
    """
    with suppress(OSError, AttributeError):
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_TRIM_THRESHOLD, 2**30)
        mallopt(_M_ARENA_MAX, 1)  # Or each thread would keep a heap of its own.
        if has_huge_pages():
            mallopt(_M_MMAP_THRESHOLD, _LARGEST_KEPT)
        else:
            mallopt(_M_MMAP_MAX, 0)


def release_memory() -> None:
    """Give the kernel back the memory that loading a model has left free."""
    gc.collect()
    with suppress(OSError, AttributeError):
        ctypes.CDLL(None).malloc_trim(0)
