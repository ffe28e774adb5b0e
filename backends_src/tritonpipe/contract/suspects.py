"""The requests that a stage was running when it failed.

`serve` writes the list before it restarts the stage, and the new process reads it.
"""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from pydantic import BaseModel

QUARANTINE_SECONDS = 300
_STRIKES_TO_REFUSE = 2
"""One death may be chance, such as a kill by hand or for lack of memory."""


class Suspect(BaseModel):
    strikes: int
    cause: str
    until: float
    """The `time.monotonic()` at which it is forgotten."""

    @property
    def refused(self) -> bool:
        return self.strikes >= _STRIKES_TO_REFUSE


class Suspects(BaseModel):
    by_fingerprint: dict[int, Suspect] = {}
    watch_until: float = 0
    """Until this `time.monotonic()` the stage has failed lately, and records every request."""

    @classmethod
    def read(cls, prefix: str, model: str) -> Self:
        path = suspects_file(prefix, model)
        return cls.model_validate_json(path.read_bytes()) if path.exists() else cls()

    def get(self, fingerprint: int) -> Suspect | None:
        suspect = self.by_fingerprint.get(fingerprint)
        return suspect if suspect and suspect.until > time.monotonic() else None

    def after_failure(self, running: Sequence[int], cause: str, *, hung: bool) -> Self:
        """A request that ran alone gets a strike, or two for a hang, which is slow to repeat.

        Requests that ran together get no more than one each, since most of them are innocent.
        """
        until = time.monotonic() + QUARANTINE_SECONDS
        suspects = {key: it for key in self.by_fingerprint if (it := self.get(key))}
        for fingerprint in running:
            earlier = suspects[fingerprint].strikes if fingerprint in suspects else 0
            strikes = earlier + 1 + hung if len(running) == 1 else max(earlier, 1)
            suspects[fingerprint] = Suspect(strikes=strikes, cause=cause, until=until)
        return type(self)(by_fingerprint=suspects, watch_until=until)


def suspects_file(prefix: str, model: str) -> Path:
    return Path(f"{prefix}suspects_{model}")
