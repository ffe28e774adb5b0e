"""How a stage tells `serve` what it is working on, which Triton's own counters do not show.

Each stage process writes to a small file in shared memory, which outlives a crash.
"""

import mmap
import os
import struct
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

ACTIVITY_VARIABLE = "TRITONPIPE_ACTIVITY"
"""Holds a path. A stage's own file is that path with its process id after it."""

# The file holds 64-bit numbers: these three, and then the fingerprints.
_BATCH, _DEADLINE, _COUNT, _FINGERPRINTS = range(4)
_NUMBERS = 512
_EMPTY = bytes(8 * _NUMBERS)


@dataclass(frozen=True)
class Activity:
    batch: int = 0
    """Changes with each batch, and as one gets on; 0 when idle, or if a model does not tell."""
    deadline: int = 0
    """The `time.monotonic_ns()` by which a user's function must return; 0 for none."""
    fingerprints: tuple[int, ...] = ()
    """Those of the requests that are running, if the stage records them."""


@cache
def _numbers() -> memoryview:
    if prefix := os.environ.get(ACTIVITY_VARIABLE):
        with suppress(OSError):  # A full disk must not fail a request.
            descriptor = os.open(f"{prefix}{os.getpid()}", os.O_RDWR | os.O_CREAT, 0o600)
            os.write(descriptor, _EMPTY)  # So that the page exists: a mapping without it is fatal.
            return memoryview(mmap.mmap(descriptor, len(_EMPTY))).cast("Q")
    return memoryview(bytearray(_EMPTY)).cast("Q")


class _Batch:
    def __enter__(self) -> None:
        _numbers()[_BATCH] = time.monotonic_ns()

    def __exit__(self, *error: object) -> None:
        _numbers()[_BATCH] = 0


def at_work() -> AbstractContextManager[None]:
    """Wrap a batch in this, so that `serve` can tell a hung model from an idle one."""
    return _Batch()


@contextmanager
def time_limit(seconds: float | None) -> Iterator[None]:
    """`serve` kills this process if the block takes longer."""
    _show_progress()
    _numbers()[_DEADLINE] = time.monotonic_ns() + int(seconds * 1e9) if seconds else 0
    try:
        yield
    finally:
        _numbers()[_DEADLINE] = 0


@contextmanager
def working_on(fingerprints: Sequence[int]) -> Iterator[None]:
    """Names the requests that are to blame if this process dies inside the block."""
    _show_progress()
    numbers, kept = _numbers(), fingerprints[: _NUMBERS - _FINGERPRINTS]
    for place, fingerprint in enumerate(kept, _FINGERPRINTS):
        numbers[place] = fingerprint
    numbers[_COUNT] = len(kept)
    try:
        yield
    finally:
        numbers[_COUNT] = 0


def _show_progress() -> None:
    """A long batch of quick items is no hang."""
    if _numbers()[_BATCH]:
        _numbers()[_BATCH] = time.monotonic_ns()


def read_activity(prefix: str, pid: int) -> Activity:
    try:
        numbers = struct.unpack(f"{_NUMBERS}Q", Path(f"{prefix}{pid}").read_bytes())
    except (OSError, struct.error):
        return Activity()
    return Activity(numbers[_BATCH], numbers[_DEADLINE], numbers[_FINGERPRINTS:][: numbers[_COUNT]])


def current_batch(prefix: str, pid: int) -> int:
    return read_activity(prefix, pid).batch
