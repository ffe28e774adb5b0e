"""Reads Triton's stub processes from /proc. Each runs one instance of a Python model."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

STUB_PROGRAM = "triton_python_backend_stub"
UNNAMED = "a stage"
"""The model of a process that was dead when it was first seen."""


@dataclass(frozen=True)
class Stub:
    pid: int
    model: str
    region: str = ""
    """The name of the shared memory through which Triton talks to it."""


@dataclass(frozen=True)
class ProcessState:
    parent: int
    group: int
    dead: bool
    """A zombie: it has exited, but its parent has not reaped it."""
    stopped: bool
    cpu_seconds: float
    status: int
    """A dead process's return code, as `subprocess` gives it."""


def state_of(pid: int) -> ProcessState | None:
    try:
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    except OSError:
        return None
    dead = fields[0] == b"Z"
    return ProcessState(
        parent=int(fields[1]),
        group=int(fields[2]),
        dead=dead,
        stopped=fields[0] == b"T",
        cpu_seconds=sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK"),
        status=os.waitstatus_to_exitcode(int(fields[49])) if dead else 0,
    )


def all_states() -> dict[int, ProcessState]:
    pids = (int(path.name) for path in Path("/proc").iterdir() if path.name.isdigit())
    return {pid: state for pid in pids if (state := state_of(pid))}


def find_stubs(triton: int) -> list[Stub]:
    stubs = []
    for pid, state in all_states().items():
        if state.parent == triton:
            with suppress(OSError):
                argv = os.fsdecode(Path(f"/proc/{pid}/cmdline").read_bytes()).split("\0")
                if argv[0].endswith(STUB_PROGRAM):
                    # The arguments start with MODEL/VERSION/model.py, and the region.
                    stubs.append(Stub(pid, Path(argv[1]).parent.parent.name, argv[2]))
                elif state.dead:  # A zombie has no command line to name it by.
                    stubs.append(Stub(pid, UNNAMED))
    return stubs
