"""Detects a dead or hung stage or server, which Triton's own readiness check misses."""

import threading
import time
from collections.abc import Collection, Hashable
from dataclasses import dataclass
from enum import Enum, auto

from tritonpipe.contract.activity import Activity, read_activity
from tritonpipe.server.control import Control, Queues
from tritonpipe.server.process import TritonProcess, describe_exit
from tritonpipe.server.stub_processes import (
    UNNAMED,
    ProcessState,
    Stub,
    find_stubs,
    state_of,
)

# A stage that uses the CPU may be on a large batch, so its hang timeout is this many times longer.
_BUSY_TIMEOUT_FACTOR = 30
_BUSY_CPU_SHARE = 0.03
# How long a process may be stopped, not ready, or dead unnoticed by Triton, before it is a fault.
_GRACE_SECONDS = 4


class Failure(Enum):
    DIED = auto()
    HUNG = auto()
    STOPPED = auto()
    """By a signal from outside, so no request is to blame."""


@dataclass(frozen=True)
class Fault:
    message: str
    stub: Stub | None = None
    """The stage's process. With none, all of Triton must restart."""
    failure: Failure = Failure.DIED


class _ConditionTimer:
    """Times how long a truthy value has stayed the same. Only the seconds passed to `add` count."""

    def __init__(self) -> None:
        self._value: Hashable = None
        self._seconds = 0.0

    def add(self, value: Hashable, seconds: float) -> float:
        self._seconds = self._seconds + seconds if value and value == self._value else 0
        self._value = value
        return self._seconds


class _MonitoredStub:
    def __init__(self, stub: Stub) -> None:
        self.stub = stub
        self.reported = False
        self.retiring = False
        """Whether its model was unloaded or replaced, so that it exits when its work is done."""
        self.dead, self.stopped, self.stalled, self.blocked = (_ConditionTimer() for _ in range(4))
        self._cpu_seconds = 0.0

    def used_cpu(self, state: ProcessState, seconds: float) -> bool:
        """Whether the process has used the CPU since the last call, `seconds` ago."""
        before, self._cpu_seconds = self._cpu_seconds, state.cpu_seconds
        return state.cpu_seconds - before > _BUSY_CPU_SHARE * seconds


class Health:
    def __init__(self, run: TritonProcess, control: Control, hang_after: float) -> None:
        self._run, self._control, self._hang_after = run, control, hang_after
        self._stages: list[_MonitoredStub] = []
        self._stopped, self._silent, self._unready = (_ConditionTimer() for _ in range(3))
        self._last_poll = self._last_scan = time.monotonic()
        self._loading: dict[int, _MonitoredStub] = {}
        self._ignored: set[int] = set()
        self._seen_loading: dict[int, Stub] = {}
        self._lock = threading.RLock()
        self.loading_since: float | None = None
        """When the load of an edit began, while there is one."""
        self.restarting: set[str] = set()

    def loading_stubs(self) -> list[Stub]:
        """The processes of models that are still loading."""
        with self._lock:
            known = self._ignored | {stage.stub.pid for stage in self._stages}
            found = [stub for stub in find_stubs(self._run.process.pid) if stub.pid not in known]
            # A request can kill a stage before its load has returned. A process loses its name
            # as it starts to exit, so it keeps the one that it was first seen with.
            self._seen_loading = {stub.pid: stub for stub in found} | {
                pid: stub
                for pid, stub in self._seen_loading.items()
                if pid not in known and self._state(stub)
            }
            return list(self._seen_loading.values())

    def load_ended(self, model: str | None, *, succeeded: bool) -> None:
        """Record that the load of `model` has ended. It may have loaded ensemble members too."""
        with self._lock:
            loading_stubs = self.loading_stubs()
            if succeeded:
                self.expect_exit({model, *(stub.model for stub in loading_stubs)})
                self._stages = [*self._stages, *map(_MonitoredStub, loading_stubs)]
            else:
                self._ignored |= {stub.pid for stub in loading_stubs}
            self.loading_since = None

    def expect_exit(self, models: Collection[str | None]) -> None:
        """Record that these models' current processes are about to exit normally."""
        for stage in self._stages:
            stage.retiring |= stage.stub.model in models

    def begin_restart(self, stub: Stub) -> int:
        """The number of instances to restart with this one; 0 if it has been replaced already."""
        with self._lock:
            serving = [stage.stub for stage in self._stages if not stage.retiring]
            if stub not in serving:
                return 0
            self.restarting.add(stub.model)
            self.expect_exit([stub.model])
            return sum(other.model == stub.model for other in serving)

    def end_restart(self, model: str, instances: int | None) -> bool:
        """Monitor the model's new processes, if all `instances` live. None is for a failed load."""
        with self._lock:
            loading = self.loading_stubs()
            own = [stub for stub in loading if stub.model == model]
            self._ignored |= {stub.pid for stub in loading if stub.model == UNNAMED}
            if instances is None or len(own) < instances:
                self._ignored |= {stub.pid for stub in own}
                return False
            self._stages = [*self._stages, *map(_MonitoredStub, own)]
            self.restarting.discard(model)
            return True

    def load_fault(self) -> Fault | None:
        """Detect a model that dies during auto-complete; Triton would wait for it for ever."""
        if (seconds := time.monotonic() - self._last_scan) < 0.5:
            return None
        self._last_scan += seconds
        self._loading = {
            s.pid: self._loading.get(s.pid) or _MonitoredStub(s) for s in self.loading_stubs()
        }
        for stage in self._loading.values():
            state = state_of(stage.stub.pid)
            if state and stage.dead.add(state.dead, min(seconds, 1)) >= _GRACE_SECONDS:
                exited = describe_exit(state.status)
                return Fault(f"{stage.stub.model} died while loading: its process {exited}")
        return None

    def fault(self) -> Fault | None:
        """A fault that has not been reported yet, if any. Call this a few times a second."""
        if self.restarting:
            self.loading_stubs()  # To learn their names.
        if fault := self._death() or self._overrun():
            return fault
        if (seconds := time.monotonic() - self._last_poll) < 1:
            return None
        self._last_poll += seconds
        # Time that the machine spent suspended must not count as a hang.
        seconds = min(seconds, 5)
        if not self._hang_after:
            return None
        return self._server_hang(seconds) or self._stage_hang(seconds)

    def _death(self) -> Fault | None:
        if (status := self._run.process.poll()) is not None:
            return Fault(f"Triton {describe_exit(status)}")
        with self._lock:
            for stage in self._stages:
                # Newer releases of Triton reap a dead stage, so it may be gone altogether.
                if (state := self._state(stage.stub)) and not state.dead:
                    continue
                if stage.retiring:
                    self._run.remove_files(stage.stub)
                    self._ignored.add(stage.stub.pid)
                    self._stages = [other for other in self._stages if other is not stage]
                # An edit's load ends the processes that it replaces; which ones is known later.
                elif not stage.reported and not self.loading_since:
                    exited = describe_exit(state.status) if state else "is gone"
                    return _report(stage, f"died: its process {exited}", Failure.DIED)
        return None

    def _overrun(self) -> Fault | None:
        now = time.monotonic_ns()  # Read first: a deadline that is read later can't be stale.
        for stage in self._stages:
            if not stage.reported and 0 < self._activity(stage).deadline < now:
                return _report(stage, "is hung: it ran past its pipeline's timeout", Failure.HUNG)
        return None

    def _server_hang(self, seconds: float) -> Fault | None:
        state = state_of(self._run.process.pid)
        if self._stopped.add(state and state.stopped, seconds) >= _GRACE_SECONDS:
            return Fault("Triton is hung: its process was stopped")
        ready = self._control.ready()
        if self._silent.add(ready is None, seconds) >= self._hang_after:
            return Fault(f"Triton is hung: no answer for {self._hang_after:g} s")
        if self._unready.add(ready is False, seconds) >= _GRACE_SECONDS:
            return Fault("Triton reports that it is no longer ready")
        return None

    def _stage_hang(self, seconds: float) -> Fault | None:
        queues, limit = self._control.queues(), self._hang_after
        for stage, state in self._states():
            progress = self._progress(stage, queues)
            busy = stage.used_cpu(state, seconds)
            if stage.stopped.add(state.stopped, seconds) >= _GRACE_SECONDS:
                return _report(stage, "is hung: its process was stopped", Failure.STOPPED)
            if stage.blocked.add(not busy and progress, seconds) >= limit:
                return _report(
                    stage, f"is hung: no answer and no CPU use for {limit:g} s", Failure.HUNG
                )
            if stage.stalled.add(progress, seconds) >= limit * _BUSY_TIMEOUT_FACTOR:
                return _report(
                    stage,
                    f"is hung: no answer for {limit * _BUSY_TIMEOUT_FACTOR:g} s",
                    Failure.HUNG,
                )
        return None

    def _progress(self, stage: _MonitoredStub, queues: Queues) -> Hashable:
        """A value that changes whenever the stage makes progress; false while it is idle."""
        model = stage.stub.model
        waited_for = not stage.retiring and queues.waiting[model] > 0
        return self._activity(stage).batch or (waited_for and (queues.batches_done[model],))

    def _activity(self, stage: _MonitoredStub) -> Activity:
        return read_activity(self._run.activity_prefix, stage.stub.pid)

    def _state(self, stub: Stub) -> ProcessState | None:
        state = state_of(stub.pid)
        return state if state and state.parent == self._run.process.pid else None

    def _states(self) -> list[tuple[_MonitoredStub, ProcessState]]:
        """Of the stages that live, and have no reported fault."""
        states = [(it, self._state(it.stub)) for it in self._stages if not it.reported]
        return [(stage, state) for stage, state in states if state and not state.dead]


def _report(stage: _MonitoredStub, what: str, failure: Failure) -> Fault:
    stage.reported = True
    stub = stage.stub
    return Fault(f"{stub.model} {what}", None if stub.model == UNNAMED else stub, failure)
