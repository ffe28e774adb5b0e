"""Starts Triton, and restarts it when it or one of its stages dies or hangs.

Any fault restarts the whole server. That closes its ports, so probes and proxies see it at once,
and it ends every request that was waiting for the dead stage, so none hangs.
"""

import math
import os
import signal
import subprocess
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from tritonpipe.errors import ServerError
from tritonpipe.server.control import Control
from tritonpipe.server.graceful_stop import drain
from tritonpipe.server.health import Fault, Health
from tritonpipe.server.installation import find_installation
from tritonpipe.server.launch import Launch
from tritonpipe.server.process import TritonProcess, describe_exit

# A crash loop is this many failures of one culprit, with no run this long between them.
_MAX_FAILURES, _STEADY_SECONDS = 5, 60


class Triton:
    """A server that has been ready, and is restarted when it fails."""

    def __init__(self, launch: Launch, show: Callable[[str], None]) -> None:
        self.addresses, self.key = launch.addresses, launch.control_key
        self.control = Control(launch)
        self._launch, self._show = launch, show
        self._installation = find_installation()
        self._reload_lock = threading.Lock()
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
        """Raises if the supervisor has given up restarting Triton."""
        if self._failure:
            raise self._failure

    @contextmanager
    def reloading(self, superseded: Callable[[], bool]) -> Iterator[None]:
        """Hold off restarts, so that none finds the repository half changed.

        `superseded` says whether a newer edit is waiting, in which case a hung load is killed.
        """
        with self._reload_lock:
            self._superseded = superseded
            yield

    def load(self, model: str) -> None:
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
            drain(self.process, self._health, self.control)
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
        failures: Counter[str] = Counter()
        ready_since = time.monotonic()
        try:
            while not self._stopping.wait(0.2):
                if fault := self._health.fault() or self._load_fault():
                    if time.monotonic() - ready_since > _STEADY_SECONDS:
                        failures.clear()
                    self._recover(fault, failures)
                    ready_since = time.monotonic()
        except ServerError as error:
            self._failure = error
        except Exception as error:
            self._failure = ServerError(f"can't supervise Triton: {error!r}")
            self._run.kill()

    def _load_fault(self) -> Fault | None:
        if (since := self._health.loading_since) is None:
            return None
        # Kill a hung load if a newer edit is waiting, since that edit may be the fix.
        if time.monotonic() - since > self._launch.hang_after > 0 and self._superseded():
            for stub in self._health.loading_stubs():
                with suppress(ProcessLookupError):
                    os.kill(stub.pid, signal.SIGKILL)
        return self._health.load_fault() if self._launch.auto_complete else None

    def _recover(self, fault: Fault, failures: Counter[str]) -> None:
        began = time.monotonic()
        self._run.kill()
        with self._reload_lock:
            while True:
                failures[fault.culprit] += 1
                if (count := failures[fault.culprit]) == _MAX_FAILURES:
                    raise ServerError(
                        f"crash loop: giving up after {count} failures in a row. {fault.message}"
                    )
                self._show(f"{fault.message}\nRestarting Triton…")
                if self._stopping.wait(count - 1):
                    return
                try:
                    self._start(self._start_limit)
                    break
                except ServerError as error:
                    fault = Fault("the start", str(error))
                if self._stopping.is_set():
                    return
        self._show(f"Triton is ready again, after {time.monotonic() - began:.0f} s.")


@contextmanager
def supervised_triton(launch: Launch, show: Callable[[str], None]) -> Iterator[Triton]:
    """`show` is given the stages' own log lines, Triton's errors, and each fault."""
    triton = Triton(launch, show)
    try:
        yield triton
    finally:
        triton.stop()
