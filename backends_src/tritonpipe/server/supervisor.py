"""Starts Triton and watches it. A failed stage is restarted alone, and a failed Triton whole."""

import math
import os
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from tritonpipe.contract.logs import LogEntry
from tritonpipe.contract.suspects import suspects_file
from tritonpipe.errors import ServerError
from tritonpipe.server.control import Control
from tritonpipe.server.graceful_stop import drain
from tritonpipe.server.health import Fault, Health
from tritonpipe.server.installation import find_installation
from tritonpipe.server.launch import Launch
from tritonpipe.server.process import TritonProcess, describe_exit
from tritonpipe.server.stage_restarts import MAX_FAILURES, RepositoryLock, StageRestarter
from tritonpipe.server.stub_processes import Stub

# A crash loop is `MAX_FAILURES` failures of Triton, with no run this long between them.
_STEADY_SECONDS = 60
# Triton never frees a stage that died on a request: 36 threads, and its shared memory.
_MAX_STAGE_RESTARTS = 200


class Triton:
    """A server that has been ready, and is restarted when it fails."""

    def __init__(self, launch: Launch, show: Callable[[str], None]) -> None:
        self.addresses, self.key = launch.addresses, launch.control_key
        self.control = Control(launch)
        self.on_closed: Callable[[], None] = lambda: None
        """Called by `stop`, once the HTTP port takes no new connections."""
        self._launch, self._show = launch, show
        self._installation = find_installation()
        self._lock = RepositoryLock()
        self._stopping = threading.Event()
        self._superseded: Callable[[], bool] = lambda: False
        self._failure: ServerError | None = None
        self._thread = threading.Thread(target=self._supervise, daemon=True)
        began = time.monotonic()
        self._start(math.inf)
        self._start_limit = 120 + 10 * (time.monotonic() - began)
        self._thread.start()

    @property
    def process(self) -> subprocess.Popen[str]:
        """The current process; each restart replaces it."""
        return self._run.process

    def check_alive(self) -> None:
        """Raises if the supervisor has given up on Triton, or on a stage that can't load."""
        if self._failure:
            raise self._failure

    @contextmanager
    def reloading(self, superseded: Callable[[], bool]) -> Iterator[None]:
        """Hold off restarts, so that none finds the repository half changed.

        `superseded` says whether a newer edit is waiting, in which case a hung load is killed.
        """
        with self._lock.exclusive():
            self._superseded = superseded
            yield

    def load(self, model: str) -> None:
        """Load an edit. It may be the fix, so the model's quarantined inputs are let in again."""
        suspects_file(self._run.activity_prefix, model).unlink(missing_ok=True)
        self._health.loading_since, succeeded = time.monotonic(), False
        try:
            self.control.load(model)
            succeeded = True
        finally:
            self._health.load_ended(model, succeeded=succeeded)

    def unload(self, model: str) -> None:
        self._health.expect_exit([model])
        self.control.unload(model)

    def stop(self) -> None:
        """Lets the requests in flight finish, unless it is interrupted."""
        try:
            self._stopping.set()
            self._thread.join()
            self._run.log.live = False
            drain(self.process, self.control, self._launch, self.on_closed)
        finally:
            self._run.kill()

    def kill(self) -> None:
        """Stop at once, skipping the seconds that unloading takes. For Triton's only client."""
        self._stopping.set()
        self._thread.join()
        self._run.kill()

    def _start(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        self._run = run = TritonProcess(self._installation, self._launch, self._show)
        self._health = Health(run, self.control, self._launch.hang_after)
        try:
            while not self.control.ready():
                if problem := self._start_problem(deadline):
                    run.kill()  # Triton would not exit until the other models had loaded.
                    raise ServerError(f"Triton could not start:\n{run.log.cause(problem)}")
            self._health.load_ended(None, succeeded=True)
        except BaseException:
            run.kill()
            raise
        run.log.live = True

    def _start_problem(self, deadline: float) -> str | None:
        if self._run.log.load_failed.wait(0.1):
            return "a model failed to load"
        if (status := self.process.poll()) is not None:
            return f"it {describe_exit(status)}"
        if time.monotonic() > deadline or self._stopping.is_set():
            return "it took too long"
        fault = self._health.load_fault()
        return fault.message if fault else None

    def _supervise(self) -> None:
        failures, stage_restarts, ready_since = 0, 0, time.monotonic()
        try:
            while not self._stopping.wait(0.1):
                if (fault := self._health.fault() or self._load_fault()) is None:
                    continue
                if fault.stub and stage_restarts < _MAX_STAGE_RESTARTS:
                    self._restart_stage(fault, fault.stub)
                    stage_restarts += 1
                else:
                    steady = time.monotonic() - ready_since > _STEADY_SECONDS
                    failures = self._restart_triton(fault, 0 if steady else failures)
                    stage_restarts, ready_since = 0, time.monotonic()
        except ServerError as error:
            self._failure = error
        except Exception as error:
            self._failure = ServerError(f"can't supervise Triton: {error!r}")
            self._run.kill()

    def _load_fault(self) -> Fault | None:
        if (since := self._health.loading_since) is None:
            loading = self._health.restarting and self._launch.auto_complete
            return self._health.load_fault() if loading else None
        # Kill a hung load if a newer edit is waiting, since that edit may be the fix.
        if time.monotonic() - since > self._launch.hang_after > 0 and self._superseded():
            for stub in self._health.loading_stubs():
                with suppress(ProcessLookupError):
                    os.kill(stub.pid, signal.SIGKILL)
        return self._health.load_fault() if self._launch.auto_complete else None

    def _restart_stage(self, fault: Fault, stub: Stub) -> None:
        """On a thread of its own, so that a slow load delays no other stage's restart."""
        restarter = StageRestarter(
            self._run,
            self._health,
            self.control,
            self._lock,
            self._stopping,
            self._show,
            self._start_limit,
        )

        def restart() -> None:
            try:
                restarter.restart(stub)
            except ServerError as error:
                self._failure = error
            except Exception as error:
                self._failure = ServerError(f"can't restart {stub.model}: {error!r}")

        restarter.record_and_kill(fault, stub)
        self._show(fault.message)
        threading.Thread(target=restart, daemon=True).start()

    def _restart_triton(self, fault: Fault, failures: int) -> int:
        """Takes and returns the number of failures in a row."""
        began, cause = time.monotonic(), fault.message
        self._run.kill()
        with self._lock.exclusive():
            while not self._stopping.is_set():
                if (failures := failures + 1) == MAX_FAILURES:
                    raise ServerError(
                        f"crash loop: giving up after {failures} failures in a row. {cause}"
                    )
                self._show(f"{cause}\nRestarting Triton…")
                if self._stopping.wait(failures - 1):
                    break
                try:
                    self._start(self._start_limit)
                except ServerError as error:
                    cause = str(error)
                else:
                    message = f"Triton is ready again, after {time.monotonic() - began:.0f} s."
                    self._show(LogEntry("warning", message))
                    break
        return failures


@contextmanager
def supervised_triton(launch: Launch, show: Callable[[str], None]) -> Iterator[Triton]:
    """`show` is given the stages' own log lines, Triton's errors, and each fault."""
    triton = Triton(launch, show)
    try:
        yield triton
    finally:
        triton.stop()
