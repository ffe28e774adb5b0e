"""Runs Triton once as a child process, and cleans up its processes and files afterwards."""

import os
import signal
import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

from tritonpipe.contract.access import API_KEY_VARIABLE
from tritonpipe.contract.activity import ACTIVITY_VARIABLE
from tritonpipe.contract.logs import STAGE_LOG_VARIABLE
from tritonpipe.models.sources import ROOT_VARIABLE
from tritonpipe.server.installation import Installation
from tritonpipe.server.launch import Launch
from tritonpipe.server.log import Log
from tritonpipe.server.stub_processes import Stub, all_states
from tritonpipe.server.temp_files import SHARED_MEMORY, scratch_folder, temp_prefix

# The watchdog's stdin closes when this process ends, even by SIGKILL. The watchdog then kills its
# process group, which holds Triton and the stages.
_WATCHDOG = ("/bin/sh", "-c", "read _; kill -s KILL 0")


class TritonProcess:
    def __init__(
        self, installation: Installation, launch: Launch, show: Callable[[str], None]
    ) -> None:
        self._closing = threading.Lock()
        with ExitStack() as stack:
            regions = stack.enter_context(temp_prefix(SHARED_MEMORY))
            self.activity_prefix = f"{regions}activity_"
            # Triton passes a model's path to a shell unquoted, so link to it from a safe path.
            link = stack.enter_context(scratch_folder()) / "model_repository"
            link.symlink_to(launch.repository.absolute())
            command = [
                *installation.command(stack.enter_context(scratch_folder())),
                *replace(launch, repository=link).arguments(),
                f"--backend-config=python,shm-region-prefix-name={regions.name}",
            ]
            # A separate process group keeps a terminal's Ctrl-C from ending stages mid-request.
            watchdog = subprocess.Popen(_WATCHDOG, stdin=subprocess.PIPE, process_group=0, env={})
            children: list[subprocess.Popen[str] | subprocess.Popen[bytes]] = [watchdog]
            stack.enter_context(watchdog)
            stack.callback(_kill_group, watchdog.pid, children)
            self.process = subprocess.Popen(
                command,
                env=self._environment(installation, launch),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                errors="replace",
                process_group=watchdog.pid,
            )
            children.append(self.process)
            _use_batch_scheduling(self.process.pid)
            self.log = Log(self.process.stdout or (), show, launch.keys, launch.log)
            self._cleanup = stack.pop_all()

    def kill(self) -> None:
        self.log.live = False
        with self._closing:
            self._cleanup.close()

    def remove_files(self, stub: Stub) -> None:
        """Free the shared memory of a stage that has ended. Triton leaves a killed one's."""
        Path(f"{self.activity_prefix}{stub.pid}").unlink(missing_ok=True)
        if stub.region:
            (SHARED_MEMORY / stub.region).unlink(missing_ok=True)

    def _environment(self, installation: Installation, launch: Launch) -> dict[str, str]:
        environment = installation.environment()
        environment.pop(API_KEY_VARIABLE, None)
        environment |= {
            ROOT_VARIABLE: str(launch.models_root),
            ACTIVITY_VARIABLE: self.activity_prefix,
            STAGE_LOG_VARIABLE: "access" if launch.log and launch.log.access else "failures",
        }
        return environment | ({"CUDA_VISIBLE_DEVICES": ""} if launch.cpu_only else {})


def _use_batch_scheduling(pid: int) -> None:
    """Set SCHED_BATCH, so a woken thread does not preempt its waker. New threads inherit it.

    With a bounded queue, an instance wakes Triton's batcher just before it counts as free. A
    batcher that runs at once finds no free instance, and sleeps for half a second.
    """
    with suppress(OSError):
        os.sched_setscheduler(pid, os.SCHED_BATCH, os.sched_param(0))


def describe_exit(status: int) -> str:
    """`status` is a `subprocess` return code, which is negative for a signal."""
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
    # Reap the orphaned stages, which this process inherits when it is PID 1 in a container.
    with suppress(ChildProcessError):
        while os.waitpid(-group, os.WNOHANG)[0]:
            pass
