"""The processes in which Triton runs Python models, one for each instance, as /proc shows them."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

STUB_PROGRAM = "triton_python_backend_stub"


@dataclass(frozen=True)
class Stub:
    pid: int
    model: str
    instance: str


@dataclass(frozen=True)
class State:
    parent: int
    group: int
    dead: bool
    """Ended, but not yet collected by its parent."""
    stopped: bool
    cpu_seconds: float
    status: int
    """Once it is dead, as `subprocess` gives it."""


def state_of(pid: int) -> State | None:
    try:
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    except OSError:
        return None
    dead = fields[0] == b"Z"
    return State(
        parent=int(fields[1]),
        group=int(fields[2]),
        dead=dead,
        stopped=fields[0] == b"T",
        cpu_seconds=sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK"),
        status=os.waitstatus_to_exitcode(int(fields[49])) if dead else 0,
    )


def all_states() -> dict[int, State]:
    pids = (int(path.name) for path in Path("/proc").iterdir() if path.name.isdigit())
    return {pid: state for pid in pids if (state := state_of(pid))}


def find_stubs(triton: int) -> list[Stub]:
    stubs = []
    for pid, state in all_states().items():
        if state.parent == triton:
            with suppress(OSError):
                words = os.fsdecode(Path(f"/proc/{pid}/cmdline").read_bytes()).split("\0")
                if words[0].endswith(STUB_PROGRAM):
                    stubs.append(_named(pid, words))
                elif state.dead:  # It took its command line with it.
                    stubs.append(Stub(pid, "a stage", "a stage"))
    return stubs


def waits_in_model(stub: Stub) -> bool:
    """Whether it is in a sleep or a read, where an idle one waits on a futex. Only a hint."""
    with suppress(OSError):
        place = Path(f"/proc/{stub.pid}/wchan").read_text()
        return place not in ("", "0") and "futex" not in place
    return False


def _named(pid: int, words: list[str]) -> Stub:
    model = Path(words[1]).parent.parent.name  # From MODEL/VERSION/model.py.
    return Stub(pid, model, next((w for w in reversed(words) if w.startswith(model)), model))
