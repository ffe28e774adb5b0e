"""Finds a dead or hung stage or server. Triton goes on reporting ready through both."""

import time
from collections import Counter
from collections.abc import Collection, Hashable
from dataclasses import dataclass

from tritonpipe.contract.activity import current_batch
from tritonpipe.server.control import Control, Queues
from tritonpipe.server.process import Run, how_it_ended
from tritonpipe.server.stub_processes import State, Stub, find_stubs, state_of, waits_in_model

TRITON = "Triton"
# Work that is using the CPU may be a large batch, so it is given this many times as long.
_BUSY_PATIENCE = 30
_BUSY_SHARE = 0.03
# For a state that is wrong if it lasts: stopped, not ready, or dead and unnoticed by Triton.
_GRACE_SECONDS = 4


@dataclass(frozen=True)
class Fault:
    culprit: str
    message: str


class _Spell:
    """For how long something has stayed the same. Only time that was watched counts."""

    def __init__(self) -> None:
        self._thing: Hashable = None
        self._seconds = 0.0

    def add(self, thing: Hashable, seconds: float) -> float:
        self._seconds = self._seconds + seconds if thing and thing == self._thing else 0
        self._thing = thing
        return self._seconds


class _Stage:
    def __init__(self, stub: Stub) -> None:
        self.stub = stub
        self.dead, self.stopped, self.stalled, self.blocked = (_Spell() for _ in range(4))
        self._cpu_seconds = 0.0

    def used_cpu(self, state: State, seconds: float) -> bool:
        """Since the last call, `seconds` ago."""
        before, self._cpu_seconds = self._cpu_seconds, state.cpu_seconds
        return state.cpu_seconds - before > _BUSY_SHARE * seconds


class Health:
    def __init__(self, run: Run, control: Control, hang_after: float) -> None:
        self._run, self._control, self._hang_after = run, control, hang_after
        self._stages: list[_Stage] = []
        self._stopped, self._silent, self._unready = (_Spell() for _ in range(3))
        self._last_look = self._last_scan = time.monotonic()
        self._newcomers: dict[int, _Stage] = {}
        self._ignored: set[int] = set()
        self.loading_since: float | None = None

    def newcomers(self) -> list[Stub]:
        """The processes of models that are still loading."""
        known = self._ignored | {stage.stub.pid for stage in self._stages}
        return [stub for stub in find_stubs(self._run.process.pid) if stub.pid not in known]

    def load_ended(self, model: str | None, *, well: bool) -> None:
        """`model` is the one that was asked for. An ensemble's members may have come with it."""
        newcomers = self.newcomers()
        if well:
            self.retire({model, *(stub.model for stub in newcomers)})
            self._stages = [*self._stages, *map(_Stage, newcomers)]
        else:
            self._ignored |= {stub.pid for stub in newcomers}
        self.loading_since = None

    def retire(self, models: Collection[str | None]) -> None:
        """These models' present processes are about to end, which is no fault."""
        self._ignored |= {stage.stub.pid for stage in self._stages if stage.stub.model in models}
        self._stages = [stage for stage in self._stages if stage.stub.pid not in self._ignored]

    def load_fault(self) -> Fault | None:
        """Triton waits for ever for a model that dies while its config is being completed."""
        if (seconds := time.monotonic() - self._last_scan) < 0.5:
            return None
        self._last_scan += seconds
        self._newcomers = {s.pid: self._newcomers.get(s.pid) or _Stage(s) for s in self.newcomers()}
        for stage in self._newcomers.values():
            state = state_of(stage.stub.pid)
            if state and stage.dead.add(state.dead, min(seconds, 1)) >= _GRACE_SECONDS:
                return _fault(
                    stage, f"died while loading: its process {how_it_ended(state.status)}"
                )
        return None

    def fault(self) -> Fault | None:
        """To be called a few times a second."""
        if fault := self._death():
            return fault
        if (seconds := time.monotonic() - self._last_look) < 1:
            return None
        self._last_look += seconds
        # After a suspension, the server too has only just woken.
        seconds = min(seconds, 5)
        if not self._hang_after:
            return None
        return self._server_hang(seconds) or self._stage_hang(seconds)

    @property
    def stage_count(self) -> int:
        return len({stage.stub.model for stage in self._stages})

    def working(self, seconds: float) -> Counter[str]:
        """By model, the instances that seem to have worked since the last call, `seconds` ago."""
        return Counter(
            stage.stub.model
            for stage, state in self._states()
            if stage.used_cpu(state, seconds) or self._batch(stage) or waits_in_model(stage.stub)
        )

    def _death(self) -> Fault | None:
        if (status := self._run.process.poll()) is not None:
            return Fault(TRITON, f"Triton {how_it_ended(status)}")
        # A load ends the processes that it replaces, and which those are is known only afterwards.
        for stage, state in () if self.loading_since else self._states():
            if state.dead and stage in self._stages:
                return _fault(stage, f"died: its process {how_it_ended(state.status)}")
        return None

    def _server_hang(self, seconds: float) -> Fault | None:
        state = state_of(self._run.process.pid)
        if self._stopped.add(state and state.stopped, seconds) >= _GRACE_SECONDS:
            return Fault(TRITON, "Triton is hung: its process was stopped")
        ready = self._control.ready()
        if self._silent.add(ready is None, seconds) >= self._hang_after:
            return Fault(TRITON, f"Triton is hung: no answer for {self._hang_after:g} s")
        # Newer releases collect a dead stage themselves, and say only this.
        if self._unready.add(ready is False, seconds) >= _GRACE_SECONDS:
            return Fault(TRITON, "Triton reports that it is no longer ready")
        return None

    def _stage_hang(self, seconds: float) -> Fault | None:
        queues, limit = self._control.queues(), self._hang_after
        for stage, state in self._states():
            work = self._work(stage, queues)
            busy = stage.used_cpu(state, seconds)
            if stage.stopped.add(state.stopped, seconds) >= _GRACE_SECONDS:
                return _fault(stage, "is hung: its process was stopped")
            if stage.blocked.add(not busy and work, seconds) >= limit:
                return _fault(stage, f"is hung: no answer and no CPU use for {limit:g} s")
            if stage.stalled.add(work, seconds) >= limit * _BUSY_PATIENCE:
                return _fault(stage, f"is hung: no answer for {limit * _BUSY_PATIENCE:g} s")
        return None

    def _work(self, stage: _Stage, queues: Queues) -> Hashable:
        """A value that changes whenever the stage gets on; false while it has nothing to do."""
        model = stage.stub.model
        return self._batch(stage) or (queues.waiting[model] > 0 and (queues.batches_done[model],))

    def _batch(self, stage: _Stage) -> int:
        return current_batch(self._run.activity, stage.stub.pid)

    def _states(self) -> list[tuple[_Stage, State]]:
        states = [(stage, state_of(stage.stub.pid)) for stage in self._stages]
        return [
            (s, state) for s, state in states if state and state.parent == self._run.process.pid
        ]


def _fault(stage: _Stage, what: str) -> Fault:
    return Fault(stage.stub.instance, f"{stage.stub.model} {what}")
