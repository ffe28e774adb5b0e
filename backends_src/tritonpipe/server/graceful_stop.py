"""Stops Triton gracefully, letting the requests in flight finish.

On SIGTERM Triton closes its HTTP port and waits for the open HTTP connections. Then it closes every
model's queue, which fails a gRPC request that has more steps of an ensemble to go. So we keep an
HTTP connection open until the stages have done their work.
"""

import subprocess
import time
from collections import Counter
from contextlib import suppress

from tritonpipe.server.control import Control
from tritonpipe.server.health import Health
from tritonpipe.server.launch import GRACE_SECONDS

_POLL_SECONDS = 0.03
# Polls in a row that must find no work: a request between two stages shows in neither.
_IDLE_POLLS = 4
# Limits the final wait, since Triton also waits for its clients' idle connections.
_EXIT_SECONDS = 10


def drain(process: subprocess.Popen[str], health: Health, control: Control) -> None:
    if process.poll() is not None:
        return
    deadline = time.monotonic() + GRACE_SECONDS
    if backlog := _backlog(health, control):
        with control.open_connection():
            process.terminate()
            # New gRPC requests may keep coming. Each round takes the old ones a step further.
            for _ in range(health.stage_count):
                _wait_for_backlog(backlog, health, control, deadline - 2)
                if not (backlog := _backlog(health, control)):
                    break
    else:
        process.terminate()

    with suppress(subprocess.TimeoutExpired):
        process.wait(min(_EXIT_SECONDS, deadline + 2 - time.monotonic()))


def _backlog(health: Health, control: Control) -> Counter[str]:
    """For each busy model, the count of finished batches at which its current work is done."""
    for _ in range(_IDLE_POLLS):
        queues = control.queues()
        if pending := health.working(_POLL_SECONDS) + queues.waiting:
            return Counter({name: queues.batches_done[name] + pending[name] for name in pending})
        time.sleep(_POLL_SECONDS)
    return Counter()


def _wait_for_backlog(
    backlog: Counter[str], health: Health, control: Control, deadline: float
) -> None:
    while backlog and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)
        queues = control.queues()
        busy = health.working(_POLL_SECONDS) + queues.waiting
        backlog = Counter(
            {m: n for m, n in backlog.items() if busy[m] and queues.batches_done[m] < n}
        )
