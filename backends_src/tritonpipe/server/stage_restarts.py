"""Restarts one failed stage inside a running Triton, while the other models go on serving.

The stage is unloaded first. Triton then reports its ensembles as not ready, and refuses their
requests at once. Loading the stage brings them back.
"""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from tritonpipe.contract.activity import read_activity
from tritonpipe.contract.logs import LogEntry
from tritonpipe.contract.suspects import Suspects, suspects_file
from tritonpipe.errors import ModelError, ServerError, Unavailable
from tritonpipe.server.control import Control
from tritonpipe.server.health import Failure, Fault, Health
from tritonpipe.server.process import TritonProcess
from tritonpipe.server.stub_processes import Stub

MAX_FAILURES = 5


class RepositoryLock:
    """Stages may restart side by side, but not while an edit is loading or Triton restarts."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._sharers, self._exclusive = 0, False

    @contextmanager
    def shared(self) -> Iterator[None]:
        with self._changed:
            self._changed.wait_for(lambda: not self._exclusive)
            self._sharers += 1
        try:
            yield
        finally:
            with self._changed:
                self._sharers -= 1
                self._changed.notify_all()

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        with self._changed:
            self._changed.wait_for(lambda: not self._exclusive and not self._sharers)
            self._exclusive = True
        try:
            yield
        finally:
            with self._changed:
                self._exclusive = False
                self._changed.notify_all()


@dataclass(frozen=True)
class StageRestarter:
    run: TritonProcess
    health: Health
    control: Control
    lock: RepositoryLock
    stopping: threading.Event
    show: Callable[[str], None]
    load_limit: float
    """The seconds after which a load counts as hung."""

    def record_and_kill(self, fault: Fault, stub: Stub) -> None:
        """Killing a hung process makes Triton fail the requests that wait for it."""
        prefix = self.run.activity_prefix
        if fault.failure is not Failure.STOPPED:
            running, hung = (
                read_activity(prefix, stub.pid).fingerprints,
                fault.failure is Failure.HUNG,
            )
            suspects = Suspects.read(prefix, stub.model)
            with suppress(OSError):  # With a full disk, the stage must still be restarted.
                draft = Path(f"{prefix}draft")
                draft.write_text(
                    suspects.after_failure(running, fault.message, hung=hung).model_dump_json()
                )
                draft.replace(suspects_file(prefix, stub.model))
        if fault.failure is not Failure.DIED:
            _kill(stub)

    def restart(self, stub: Stub) -> None:
        """Raises ServerError if the stage can't be loaded."""
        began, model = time.monotonic(), stub.model
        # If Triton itself is gone, its own restart brings the stage back.
        with self.lock.shared(), suppress(Unavailable):
            # An edit, or a restart for another of its instances, may have replaced it by now.
            if not (instances := self.health.begin_restart(stub)):
                return
            self.show(LogEntry("warning", f"Restarting {model}…"))
            if self._load_with_retries(model, instances):
                message = f"{model} is ready again, after {time.monotonic() - began:.1f} s."
                self.show(LogEntry("warning", message))

    def _load_with_retries(self, model: str, instances: int) -> bool:
        failures = 0
        while not self.stopping.wait(failures) and self.run.process.poll() is None:
            try:
                if self._load(model, instances):
                    return True
            except ModelError as error:
                if (failures := failures + 1) == MAX_FAILURES and not self.stopping.is_set():
                    raise ServerError(
                        f"crash loop: giving up after {failures} failed loads. {error}"
                    ) from None
                self.show(f"error: {error}")
        return False

    def _load(self, model: str, instances: int) -> bool:
        """False if it loaded, but one of its processes was gone before it could be monitored."""
        self.control.unload(model)
        watchdog = threading.Timer(self.load_limit, self._kill_loading, [model])
        watchdog.daemon = True
        watchdog.start()
        try:
            self.control.load(model)
        except ModelError:
            self.health.end_restart(model, None)
            raise
        finally:
            watchdog.cancel()
        return self.health.end_restart(model, instances)

    def _kill_loading(self, model: str) -> None:
        for stub in self.health.loading_stubs():
            if stub.model == model:
                _kill(stub)


def _kill(stub: Stub) -> None:
    with suppress(ProcessLookupError):
        os.kill(stub.pid, signal.SIGKILL)
