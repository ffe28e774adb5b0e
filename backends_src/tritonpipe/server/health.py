"""Detects a dead or hung stage or server, which Triton's own readiness check misses."""

import time
from collections import Counter
from collections.abc import Collection, Hashable
from dataclasses import dataclass

from tritonpipe.contract.activity import current_batch
from tritonpipe.server.control import Control, Queues
from tritonpipe.server.process import TritonProcess, describe_exit
from tritonpipe.server.stub_processes import (
    ProcessState,
    Stub,
    find_stubs,
    state_of,
    waits_in_model,
)

TRITON = "Triton"
# A stage that uses the CPU may be on a large batch, so its hang timeout is this many times longer.
_BUSY_TIMEOUT_FACTOR = 30
_BUSY_CPU_SHARE = 0.03
# How long a process may be stopped, not ready, or dead unnoticed by Triton, before it is a fault.
_GRACE_SECONDS = 4


@dataclass(frozen=True)
class Fault:
    culprit: str
    message: str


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
        self.loading_since: float | None = None

    def loading_stubs(self) -> list[Stub]:
        """The processes of models that are still loading."""
        known = self._ignored | {stage.stub.pid for stage in self._stages}
        return [stub for stub in find_stubs(self._run.process.pid) if stub.pid not in known]

    def load_ended(self, model: str | None, *, succeeded: bool) -> None:
        """Record that the load of `model` has ended. It may have loaded ensemble members too."""
        loading_stubs = self.loading_stubs()
        if succeeded:
            self.expect_exit({model, *(stub.model for stub in loading_stubs)})
            self._stages = [*self._stages, *map(_MonitoredStub, loading_stubs)]
        else:
            self._ignored |= {stub.pid for stub in loading_stubs}
        self.loading_since = None

    def expect_exit(self, models: Collection[str | None]) -> None:
        """Stop monitoring these models' current processes, which are about to exit normally."""
        self._ignored |= {stage.stub.pid for stage in self._stages if stage.stub.model in models}
        self._stages = [stage for stage in self._stages if stage.stub.pid not in self._ignored]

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
                return _fault(
                    stage, f"died while loading: its process {describe_exit(state.status)}"
                )
        return None

    def fault(self) -> Fault | None:
        """The current fault, if there is one. Call this a few times a second."""
        if fault := self._death():
            return fault
        if (seconds := time.monotonic() - self._last_poll) < 1:
            return None
        self._last_poll += seconds
        # Time that the machine spent suspended must not count as a hang.
        seconds = min(seconds, 5)
        if not self._hang_after:
            return None
        return self._server_hang(seconds) or self._stage_hang(seconds)

    @property
    def stage_count(self) -> int:
        return len({stage.stub.model for stage in self._stages})

    def working(self, seconds: float) -> Counter[str]:
        """Counts, by model, the instances that seem busy since the last call, `seconds` ago."""
        return Counter(
            stage.stub.model
            for stage, state in self._states()
            if stage.used_cpu(state, seconds) or self._batch(stage) or waits_in_model(stage.stub)
        )

    def _death(self) -> Fault | None:
        if (status := self._run.process.poll()) is not None:
            return Fault(TRITON, f"Triton {describe_exit(status)}")
        # Skipped during a load, which ends the processes it replaces; which ones is known later.
        for stage, state in () if self.loading_since else self._states():
            if state.dead and stage in self._stages:
                return _fault(stage, f"died: its process {describe_exit(state.status)}")
        return None

    def _server_hang(self, seconds: float) -> Fault | None:
        state = state_of(self._run.process.pid)
        if self._stopped.add(state and state.stopped, seconds) >= _GRACE_SECONDS:
            return Fault(TRITON, "Triton is hung: its process was stopped")
        ready = self._control.ready()
        if self._silent.add(ready is None, seconds) >= self._hang_after:
            return Fault(TRITON, f"Triton is hung: no answer for {self._hang_after:g} s")
        # Newer releases of Triton reap a dead stage themselves, and only report "not ready".
        if self._unready.add(ready is False, seconds) >= _GRACE_SECONDS:
            return Fault(TRITON, "Triton reports that it is no longer ready")
        return None

    def _stage_hang(self, seconds: float) -> Fault | None:
        queues, limit = self._control.queues(), self._hang_after
        for stage, state in self._states():
            progress = self._progress(stage, queues)
            busy = stage.used_cpu(state, seconds)
            if stage.stopped.add(state.stopped, seconds) >= _GRACE_SECONDS:
                return _fault(stage, "is hung: its process was stopped")
            if stage.blocked.add(not busy and progress, seconds) >= limit:
                return _fault(stage, f"is hung: no answer and no CPU use for {limit:g} s")
            if stage.stalled.add(progress, seconds) >= limit * _BUSY_TIMEOUT_FACTOR:
                return _fault(stage, f"is hung: no answer for {limit * _BUSY_TIMEOUT_FACTOR:g} s")
        return None

    def _progress(self, stage: _MonitoredStub, queues: Queues) -> Hashable:
        """A value that changes whenever the stage makes progress; false while it is idle."""
        model = stage.stub.model
        return self._batch(stage) or (queues.waiting[model] > 0 and (queues.batches_done[model],))

    def _batch(self, stage: _MonitoredStub) -> int:
        return current_batch(self._run.activity_prefix, stage.stub.pid)

    def _states(self) -> list[tuple[_MonitoredStub, ProcessState]]:
        states = [(stage, state_of(stage.stub.pid)) for stage in self._stages]
        return [
            (s, state) for s, state in states if state and state.parent == self._run.process.pid
        ]


def _fault(stage: _MonitoredStub, what: str) -> Fault:
    return Fault(stage.stub.instance, f"{stage.stub.model} {what}")
