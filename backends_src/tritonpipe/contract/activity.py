"""How a stage tells `serve` that it is inside a batch, which Triton's own counters do not show."""

import mmap
import os
import time
from contextlib import AbstractContextManager, suppress
from functools import cache
from pathlib import Path

ACTIVITY_VARIABLE = "TRITONPIPE_ACTIVITY"
"""Holds a path. A stage's own file is that path with its process id after it."""

_IDLE = bytes(8)


class _Sign:
    def __init__(self, board: mmap.mmap | bytearray) -> None:
        self._board = board

    def __enter__(self) -> None:
        self._board[:] = time.monotonic_ns().to_bytes(len(_IDLE))

    def __exit__(self, *error: object) -> None:
        self._board[:] = _IDLE


@cache
def at_work() -> AbstractContextManager[None]:
    if prefix := os.environ.get(ACTIVITY_VARIABLE):
        with suppress(OSError):  # A full disk must not fail a request.
            descriptor = os.open(f"{prefix}{os.getpid()}", os.O_RDWR | os.O_CREAT, 0o600)
            os.write(descriptor, _IDLE)  # So that the page exists: a mapping without it is fatal.
            return _Sign(mmap.mmap(descriptor, len(_IDLE)))
    return _Sign(bytearray())


def current_batch(prefix: str, pid: int) -> int:
    """A number of its own for each batch; 0 between batches, and for a model that does not tell."""
    try:
        return int.from_bytes(Path(f"{prefix}{pid}").read_bytes())
    except OSError:
        return 0
