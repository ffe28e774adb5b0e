"""A stage's series on Triton's metrics port: its requests by outcome, and its network."""

import fcntl
import json
import os
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Literal

from tritonpipe.contract.activity import ACTIVITY_VARIABLE
from tritonpipe.contract.metrics import (
    NETWORK_INSTANCES,
    OUTCOMES,
    REQUESTS,
    NetworkLabels,
    Outcome,
    StageLabels,
)

Increment = Callable[[float], None]
OpenSeries = Callable[[Literal["COUNTER", "GAUGE"], str, str, Mapping[str, str]], Increment]
"""Takes a metric's kind, name, description and labels. Processes share a series of equal labels."""


class StageMetrics:
    """The network's gauge counts processes, so that an old and a new one may overlap in a reload.

    A killed process can't take itself off the gauge. So each keeps a locked file of its labels
    among `serve`'s files, and a stage that loads or unloads takes off those that nobody holds.
    """

    def __init__(
        self, open_series: OpenSeries, labels: StageLabels, network: NetworkLabels | None
    ) -> None:
        self._open_series = open_series
        about = "Requests that a stage has answered, by outcome"
        self._requests = {
            outcome: open_series("COUNTER", REQUESTS, about, asdict(labels) | {"outcome": outcome})
            for outcome in OUTCOMES
        }
        prefix = os.environ.get(ACTIVITY_VARIABLE)
        self._files = Path(f"{prefix}network_") if prefix else None
        self._network = asdict(labels) | asdict(network) if network else None
        self._own_file: Path | None = None
        self._remove_killed_networks()
        if self._network:
            self._add_instances(self._network, 1)
            with suppress(OSError):  # A full disk must not fail a load.
                self._hold_file()

    def count(self, outcomes: Iterable[Outcome]) -> None:
        """Each increment is a round trip to Triton, so a batch makes one for each outcome."""
        for outcome, count in Counter(outcomes).items():
            self._requests[outcome](count)

    def close(self) -> None:
        if self._own_file:
            self._own_file.unlink(missing_ok=True)
        if self._network:
            self._add_instances(self._network, -1)
        self._remove_killed_networks()

    def _add_instances(self, labels: Mapping[str, str], count: int) -> None:
        about = "Instances of a stage that have this network loaded"
        self._open_series("GAUGE", NETWORK_INSTANCES, about, labels)(count)

    def _hold_file(self) -> None:
        if self._files:
            # It gets its final name only when locked. The descriptor stays open until the exit.
            draft = Path(f"{self._files}{os.getpid()}")
            descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            os.write(descriptor, json.dumps(self._network).encode())
            self._own_file = draft.rename(f"{draft}.json")

    def _remove_killed_networks(self) -> None:
        for path in self._files.parent.glob(f"{self._files.name}*.json") if self._files else ():
            # The lock fails if the process lives, and the unlink if another stage came first.
            with suppress(OSError), path.open() as file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                path.unlink()
                self._add_instances(json.load(file), -1)
