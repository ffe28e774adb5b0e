"""Where glibc puts a network's activations on a CPU.

By default it hands each large one back to the kernel, which must then fault in and zero the next
page by page: a quarter of ResNet-50's time. If it keeps them all, their many sizes fragment the
heap to several times what one pass needs. So it keeps all but the largest, which come in huge
pages and so with few faults.
"""

import ctypes
import gc
from contextlib import suppress

from tritonpipe.machine import has_huge_pages

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_MMAP_MAX = -1, -3, -4
_LARGEST_KEPT = 16 * 2**20


def keep_freed_memory() -> None:
    with suppress(OSError, AttributeError):
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_TRIM_THRESHOLD, 2**30)
        if has_huge_pages():
            mallopt(_M_MMAP_THRESHOLD, _LARGEST_KEPT)
        else:
            mallopt(_M_MMAP_MAX, 0)


def release_memory() -> None:
    """Give back what loading has left behind."""
    gc.collect()
    with suppress(OSError, AttributeError):
        ctypes.CDLL(None).malloc_trim(0)
