"""Lets an instance that has one core use the others too, while their owners are idle."""

import fcntl
import math
import os
import weakref
from contextlib import suppress
from pathlib import Path
from time import monotonic

from torch import Tensor

from tritonpipe.networks.outputs import Forward, Outputs

# Under load an instance is idle between batches too, but never for this long.
_QUIET_SECONDS = 0.1


class Borrowing:
    """Runs `all_cores` if no other instance has been at work lately, and else `one_core`.

    Instances find each other through `lock_folder`, a folder that each locks for as long as it
    works. None of them ever waits for the lock.
    """

    def __init__(self, one_core: Forward, all_cores: Forward, lock_folder: Path) -> None:
        self._one_core, self._all_cores = one_core, all_cores
        self._folder = os.open(lock_folder, os.O_RDONLY)
        weakref.finalize(self, os.close, self._folder)
        self._last_overlap = -math.inf

    def __call__(self, pixels: Tensor) -> Outputs:
        alone = self._lock(fcntl.LOCK_EX)
        self._lock(fcntl.LOCK_SH)
        quiet = alone and monotonic() - self._last_overlap > _QUIET_SECONDS
        try:
            return (self._all_cores if quiet else self._one_core)(pixels)
        finally:
            if not (alone and self._lock(fcntl.LOCK_EX)):
                self._last_overlap = monotonic()
            self._lock(fcntl.LOCK_UN)

    def _lock(self, how: int) -> bool:
        with suppress(OSError):
            fcntl.flock(self._folder, how | fcntl.LOCK_NB)
            return True
        return False
