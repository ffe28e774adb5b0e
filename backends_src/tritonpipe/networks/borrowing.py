"""Lets an instance that has one core use the others too, while their owners are idle."""

import fcntl
import math
import os
import weakref
from contextlib import suppress
from pathlib import Path
from time import monotonic

from torch import Tensor

from tritonpipe.networks.engines.cuda_graphs import Forward, Outputs

# Under load there are gaps too, but none this long.
_QUIET_SECONDS = 0.1


class Borrowing:
    """Runs `wide` if no other instance has been at work lately, and else `narrow`.

    Instances find each other through `meeting_place`, a folder that each locks for as long as it
    works. None of them ever waits for the lock.
    """

    def __init__(self, narrow: Forward, wide: Forward, meeting_place: Path) -> None:
        self._narrow, self._wide = narrow, wide
        self._folder = os.open(meeting_place, os.O_RDONLY)
        weakref.finalize(self, os.close, self._folder)
        self._last_met = -math.inf

    def __call__(self, pixels: Tensor) -> Outputs:
        alone = self._lock(fcntl.LOCK_EX)
        self._lock(fcntl.LOCK_SH)
        quiet = alone and monotonic() - self._last_met > _QUIET_SECONDS
        try:
            return (self._wide if quiet else self._narrow)(pixels)
        finally:
            if not (alone and self._lock(fcntl.LOCK_EX)):
                self._last_met = monotonic()
            self._lock(fcntl.LOCK_UN)

    def _lock(self, how: int) -> bool:
        with suppress(OSError):
            fcntl.flock(self._folder, how | fcntl.LOCK_NB)
            return True
        return False
