"""Stops Triton with the requests in flight finished.

On SIGTERM it closes its HTTP port and waits for the open HTTP connections. Then it closes every
model's queue, which fails a gRPC request that has more steps of an ensemble to go. So we keep a
connection open until the stages have done their work.
"""

import subprocess
import time
from collections import Counter
from contextlib import suppress

from tritonpipe.server.control import Control
from tritonpipe.server.health import Health
from tritonpipe.server.launch import GRACE_SECONDS

_LOOK_SECONDS = 0.03
# A request is at no stage while it moves from one to the next.
_QUIET_LOOKS = 4
# Triton also waits for its clients' idle connections, which is not worth the whole grace.
_LAST_SECONDS = 10


def drain(process: subprocess.Popen[str], health: Health, control: Control) -> None:
    if process.poll() is not None:
        return
    deadline = time.monotonic() + GRACE_SECONDS
    if backlog := _backlog(health, control):
        with control.open_connection():
            process.terminate()
            # New gRPC requests may keep coming. Each round takes the old ones a step further.
            for _ in range(health.stage_count):
                _work_off(backlog, health, control, deadline - 2)
                if not (backlog := _backlog(health, control)):
                    break
    else:
        process.terminate()

    with suppress(subprocess.TimeoutExpired):
        process.wait(min(_LAST_SECONDS, deadline + 2 - time.monotonic()))


def _backlog(health: Health, control: Control) -> Counter[str]:
    """For each model with work, a count of finished batches by which that work is surely done."""
    for _ in range(_QUIET_LOOKS):
        queues = control.queues()
        if ahead := health.working(_LOOK_SECONDS) + queues.waiting:
            return Counter({name: queues.batches_done[name] + ahead[name] for name in ahead})
        time.sleep(_LOOK_SECONDS)
    return Counter()


def _work_off(backlog: Counter[str], health: Health, control: Control, deadline: float) -> None:
    while backlog and time.monotonic() < deadline:
        time.sleep(_LOOK_SECONDS)
        queues = control.queues()
        busy = health.working(_LOOK_SECONDS) + queues.waiting
        backlog = Counter(
            {m: n for m, n in backlog.items() if busy[m] and queues.batches_done[m] < n}
        )
