"""One run of Triton as a child process, which leaves nothing behind."""

import os
import signal
import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace

from tritonpipe.contract.access import API_KEY_VARIABLE
from tritonpipe.contract.activity import ACTIVITY_VARIABLE
from tritonpipe.models.sources import ROOT_VARIABLE
from tritonpipe.server.installation import Installation
from tritonpipe.server.launch import Launch
from tritonpipe.server.log import Log
from tritonpipe.server.stub_processes import all_states
from tritonpipe.server.temp_files import SHARED_MEMORY, claim, scratch_folder

# Its input closes when we end, however we end. It then kills its group: Triton and the stages.
_GUARD = ("/bin/sh", "-c", "read _; kill -s KILL 0")


class Run:
    def __init__(
        self, installation: Installation, launch: Launch, show: Callable[[str], None]
    ) -> None:
        self._closing = threading.Lock()
        with ExitStack() as stack:
            regions = stack.enter_context(claim(SHARED_MEMORY))
            self.activity = f"{regions}activity_"
            # Triton hands a model's path to a shell unquoted, so it must have a plain one.
            link = stack.enter_context(scratch_folder()) / "model_repository"
            link.symlink_to(launch.repository.absolute())
            command = [
                *installation.command(stack.enter_context(scratch_folder())),
                *replace(launch, repository=link).arguments(),
                f"--backend-config=python,shm-region-prefix-name={regions.name}",
            ]
            # In a group of their own, a terminal's Ctrl-C does not end the stages mid-request.
            guard = subprocess.Popen(_GUARD, stdin=subprocess.PIPE, process_group=0, env={})
            children: list[subprocess.Popen[str] | subprocess.Popen[bytes]] = [guard]
            stack.enter_context(guard)
            stack.callback(_kill_group, guard.pid, children)
            self.process = subprocess.Popen(
                command,
                env=self._environment(installation, launch),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                errors="replace",
                process_group=guard.pid,
            )
            children.append(self.process)
            _wake_politely(self.process.pid)
            self.log = Log(self.process.stdout or (), show, hidden=launch.keys)
            self._cleanup = stack.pop_all()

    def kill(self) -> None:
        self.log.live = False
        with self._closing:
            self._cleanup.close()

    def _environment(self, installation: Installation, launch: Launch) -> dict[str, str]:
        environment = installation.environment()
        environment.pop(API_KEY_VARIABLE, None)
        environment |= {ROOT_VARIABLE: str(launch.models_root), ACTIVITY_VARIABLE: self.activity}
        return environment | ({"CUDA_VISIBLE_DEVICES": ""} if launch.cpu_only else {})


def _wake_politely(pid: int) -> None:
    """Keep a thread that wakes from taking the core of the one that woke it. Threads inherit this.

    With a bounded queue, an instance wakes Triton's batcher just before it counts as free. A
    batcher that looks at once finds nobody free, and sleeps for half a second.
    """
    with suppress(OSError):
        os.sched_setscheduler(pid, os.SCHED_BATCH, os.sched_param(0))


def how_it_ended(status: int) -> str:
    """From a status as `subprocess` gives it."""
    if status >= 0:
        return f"exited with status {status}"
    hint = " (by hand, or for lack of memory)" if status == -signal.SIGKILL else ""
    with suppress(ValueError):
        return f"was killed by {signal.Signals(-status).name}{hint}"
    return f"was killed by signal {-status}"


def _kill_group(
    group: int, children: list[subprocess.Popen[str] | subprocess.Popen[bytes]]
) -> None:
    with suppress(ProcessLookupError):
        os.killpg(group, signal.SIGKILL)
    for child in children:
        child.wait()
    deadline = time.monotonic() + 5
    while time.monotonic() < deadline:
        if all(state.dead for state in all_states().values() if state.group == group):
            break
        time.sleep(0.02)
    # As a container's first process, we inherit the stages.
    with suppress(ChildProcessError):
        while os.waitpid(-group, os.WNOHANG)[0]:
            pass
