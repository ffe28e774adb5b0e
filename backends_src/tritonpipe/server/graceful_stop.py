"""Stops Triton gracefully, letting the requests in flight finish.

On SIGTERM Triton closes its HTTP port and waits for the open HTTP connections. Then it closes every
model's queue, which fails a gRPC request that has more steps of an ensemble to go. No counter shows
such a request reliably. But a model that is unloaded refuses new requests, and stays UNLOADING
until the last of its old ones has ended. So we hold Triton up with an HTTP connection of our own,
and meanwhile unload the models, callers before those that they call.
"""

import subprocess
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from tritonpipe.errors import TritonpipeError
from tritonpipe.repository.reading import StoredModel, with_members
from tritonpipe.server.control import Control
from tritonpipe.server.launch import GRACE_SECONDS, Launch

_POLL_SECONDS = 0.05
# Clients' HTTP connections count as idle when no model has finished a batch for this long.
_IDLE_SECONDS = 8
# The time for Triton to exit; and to send its last answers, if idle connections won't let it exit.
_EXIT_SECONDS, _SEND_SECONDS = 10, 2
_ESTABLISHED = "01"  # A state in /proc/net/tcp.


def drain(
    process: subprocess.Popen[str], control: Control, launch: Launch, on_closed: Callable[[], None]
) -> None:
    """Returns when Triton has exited, or when it is time to kill it."""
    if process.poll() is not None:
        on_closed()
        return
    deadline = time.monotonic() + GRACE_SECONDS

    def wait_until(condition: Callable[[], bool]) -> None:
        while not condition() and process.poll() is None:
            if time.monotonic() > deadline:
                raise TimeoutError
            time.sleep(_POLL_SECONDS)

    control.begin_stop(deadline)
    clients = _HttpClients(control, launch.addresses.http)
    with suppress(TimeoutError, subprocess.TimeoutExpired):
        with control.open_connection():
            process.terminate()
            wait_until(lambda: control.ready() is None)
            on_closed()
            # An unloaded model answers 404, which few HTTP clients and no proxies would retry.
            wait_until(clients.gone_or_idle)
            with suppress(TritonpipeError):  # Triton's own way of stopping is what is left.
                while names := _next_to_unload(_ready_models(control, launch.repository)):
                    for name in names:
                        control.unload(name)
                    wait_until(lambda: "UNLOADING" not in control.states().values())
            seconds = _SEND_SECONDS if clients.connected() else _EXIT_SECONDS
        process.wait(min(seconds, deadline + _SEND_SECONDS - time.monotonic()))


class _HttpClients:
    def __init__(self, control: Control, port: int) -> None:
        self._control, self._port = control, port
        self._batches, self._last_batch = 0, time.monotonic()

    def connected(self) -> bool:
        """Whether Triton has an HTTP connection besides ours."""
        with suppress(OSError):
            rows = map(str.split, Path("/proc/net/tcp").read_text().splitlines())
            port = f":{self._port:04X}"
            return sum(row[1].endswith(port) and row[3] == _ESTABLISHED for row in rows) > 1
        return False

    def gone_or_idle(self) -> bool:
        if (batches := self._control.queues().batches_done.total()) != self._batches:
            self._batches, self._last_batch = batches, time.monotonic()
        return not self.connected() or time.monotonic() - self._last_batch > _IDLE_SECONDS


def _ready_models(control: Control, repository: Path) -> dict[str, StoredModel]:
    """Less those with sequence batching: Triton's own stop lets their open sequences go on."""
    names = [name for name, state in control.states().items() if state == "READY"]
    models = [StoredModel(repository / name, control.config(name)) for name in names]
    return {m.name: m for m in models if not m.config.HasField("sequence_batching")}


def _next_to_unload(models: Mapping[str, StoredModel]) -> list[str]:
    """The models that no other one calls."""
    members = {member for model in models.values() for member in model.members}
    outermost = [name for name in models if name not in members]
    # A Python model that sends requests of its own may send them to any model.
    senders = [n for n in outermost if any(map(_sends_requests, with_members([n], models)))]
    return senders or outermost


def _sends_requests(model: StoredModel) -> bool:
    """Whether the model's code uses Triton's business logic scripting."""
    with suppress(OSError):
        return any(b"InferenceRequest(" in p.read_bytes() for p in model.folder.glob("*/**/*.py"))
    return False
