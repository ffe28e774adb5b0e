"""How a stage tells `serve` that it is inside a batch, which Triton's own counters do not show."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

ACTIVITY_VARIABLE = "TRITONPIPE_ACTIVITY"
"""Holds a path. A stage's own file is that path with its process id after it."""


@contextmanager
def at_work() -> Iterator[None]:
    _note(time.monotonic_ns())
    try:
        yield
    finally:
        _note(0)


def current_batch(prefix: str, pid: int) -> int:
    """A number of its own for each batch; 0 between batches, and for a model that does not tell."""
    try:
        return int.from_bytes(Path(f"{prefix}{pid}").read_bytes())
    except OSError:
        return 0


def _note(batch: int) -> None:
    if prefix := os.environ.get(ACTIVITY_VARIABLE):
        with suppress(OSError):  # A full disk must not fail a request.
            os.pwrite(_opened(f"{prefix}{os.getpid()}"), batch.to_bytes(8), 0)


@cache
def _opened(path: str) -> int:
    return os.open(path, os.O_WRONLY | os.O_CREAT, 0o600)
