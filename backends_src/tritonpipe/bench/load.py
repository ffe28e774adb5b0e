"""Generates load on any call, with a fixed number of clients or at a fixed rate, and times it."""

import itertools
import random
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import dataclass

import numpy as np

from tritonpipe.errors import TritonpipeError

Call = Callable[[int], object]
"""Sends the request with that number, and waits for its answer."""

# Python runs one thread at a time, so a client that is this busy delays its own requests.
BUSY_CORES = 0.7
_LATE_SECONDS = 0.02
_MOST_THREADS = 2048


@dataclass(frozen=True)
class Timing:
    seconds: float
    """From the start until the last answer."""
    latencies: list[float]
    """In seconds, for the requests that succeeded."""
    errors: dict[str, int]
    client_seconds: float
    """The CPU time that the client itself took."""
    late: int = 0
    """Requests that the client could not send on time."""

    @property
    def throughput(self) -> float:
        return len(self.latencies) / self.seconds

    @property
    def client_bound(self) -> bool:
        sent = len(self.latencies) + sum(self.errors.values())
        return self.client_seconds > BUSY_CORES * self.seconds or self.late > sent / 10

    def percentile_ms(self, percent: float) -> float | None:
        return float(np.percentile(self.latencies, percent)) * 1000 if self.latencies else None


class _Stopwatch:
    def __init__(self, call: Call) -> None:
        self._call = call
        self._latencies: list[float] = []
        self._errors: list[str] = []
        self._late: list[int] = []
        self.start, self._cpu = time.perf_counter(), time.process_time()

    def send(self, number: int, due: float) -> None:
        if time.perf_counter() - due > _LATE_SECONDS:
            self._late.append(number)
        try:
            self._call(number)
        except TritonpipeError as error:
            self._errors.append(str(error))
        else:
            self._latencies.append(time.perf_counter() - due)

    def timing(self) -> Timing:
        seconds, cpu = time.perf_counter() - self.start, time.process_time() - self._cpu
        return Timing(seconds, self._latencies, dict(Counter(self._errors)), cpu, len(self._late))


def with_clients(
    call: Call, clients: int, *, seconds: float | None = None, requests: int | None = None
) -> Timing:
    """Closed loop: each client waits for an answer before it sends again, until either limit."""
    watch, numbers, done = _Stopwatch(call), itertools.count(), threading.Event()

    def client() -> None:
        for number in numbers:
            if done.is_set() or (requests is not None and number >= requests):
                return
            watch.send(number, time.perf_counter())

    with ThreadPoolExecutor(clients) as pool:
        running = [pool.submit(client) for _ in range(clients)]
        try:
            wait(running, seconds, FIRST_EXCEPTION)
        finally:
            done.set()
    for finished in running:
        finished.result()
    return watch.timing()


def at_rate(call: Call, rate: float, seconds: float) -> Timing:
    """Open loop: requests come at random times, as from many users, however slow the answers.

    Latency counts from when a request was due, so a backlog in the client hides nothing.
    """
    watch, rng = _Stopwatch(call), random.Random(0)
    moments = sorted(rng.uniform(0, seconds) for _ in range(max(1, round(rate * seconds))))
    running = []
    with ThreadPoolExecutor(_MOST_THREADS) as pool:
        for number, moment in enumerate([*moments, seconds]):
            time.sleep(max(0, watch.start + moment - time.perf_counter()))
            if number < len(moments):
                running.append(pool.submit(watch.send, number, watch.start + moment))
    for finished in running:
        finished.result()
    return watch.timing()
