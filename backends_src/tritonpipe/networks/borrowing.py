"""Lets an instance that has one core use the others too, while their owners are idle."""

import fcntl
from contextlib import suppress
from pathlib import Path

from torch import Tensor

from tritonpipe.networks.graphs import Forward, Outputs

# Under load there are gaps too, but not many in a row.
_QUIET_PASSES = 4


class Borrowing:
    """Runs `wide` if no other instance has been at work lately, and else `narrow`.

    Instances find each other through `meeting_place`, a file that each locks for as long as it
    works. None of them ever waits for the lock.
    """

    def __init__(self, narrow: Forward, wide: Forward, meeting_place: Path) -> None:
        self._narrow, self._wide = narrow, wide
        self._file = meeting_place.open("rb")
        self._quiet = 0

    def __call__(self, pixels: Tensor) -> Outputs:
        alone = self._lock(fcntl.LOCK_EX)
        self._lock(fcntl.LOCK_SH)
        try:
            return (self._wide if alone and self._quiet >= _QUIET_PASSES else self._narrow)(pixels)
        finally:
            self._quiet = self._quiet + 1 if alone and self._lock(fcntl.LOCK_EX) else 0
            self._lock(fcntl.LOCK_UN)

    def _lock(self, how: int) -> bool:
        with suppress(OSError):
            fcntl.flock(self._file, how | fcntl.LOCK_NB)
            return True
        return False
