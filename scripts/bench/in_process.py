"""Runs a contender that needs no server, in a process of its own. Usage: in_process.py SOCKET_FD"""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any

from tritonpipe.bench.load import Timing, with_clients


@dataclass(frozen=True)
class Runner:
    run: Callable[..., Sequence[Any] | None]
    """Takes a batch of items and the work's options. Gives an answer to each, unless unscored."""
    precision: str = "fp32"
    batch: int | None = 1
    """Items in a call. None is as many as there are clients."""
    threads: int = 1
    """Calls at once."""
    sort_key: Callable[[Any], int] | None = None
    """Orders the items of a round before the clock starts."""


def timed(
    runner: Runner, items: Sequence[Any], clients: int, options: dict[str, float]
) -> tuple[Timing, list[Any]]:
    """Each item counts as a request that took as long as its batch."""
    numbers, answers = list(range(len(items))), [None] * len(items)
    if runner.sort_key:
        numbers.sort(key=lambda number: runner.sort_key(items[number]))
    size = 1 if clients == 1 else runner.batch or clients
    batches = [numbers[first : first + size] for first in range(0, len(numbers), size)]

    def call(index: int) -> None:
        given = runner.run([items[number] for number in batches[index]], **options)
        for number, answer in zip(batches[index], given or (), strict=False):
            answers[number] = answer

    timing = with_clients(call, min(clients, runner.threads), requests=len(batches))
    each = [time for time, batch in zip(timing.latencies, batches, strict=True) for _ in batch]
    return Timing(timing.seconds, each, timing.errors, client_seconds=0), answers


def main() -> None:
    with Connection(int(sys.argv[1])) as parent:
        runner = parent.recv()()
        while True:
            parent.send((*timed(runner, *parent.recv()), runner.precision))


if __name__ == "__main__":
    main()
