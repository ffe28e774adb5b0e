"""Runs us and the peers in turns on one piece of work."""

import sys
import time
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from statistics import mean, median
from typing import Any

import flops
import gpu_use
from contenders import Contender
from lineup import Entrant
from tritonpipe.bench.load import Timing
from works import Options, Work

_GPU_CLIENTS = 64
# On a GPU, contenders differ too much for equal work, so each gets about as long.
_GPU_SECONDS = {1: 0.3, _GPU_CLIENTS: 2.0}


@dataclass(frozen=True)
class Result:
    throughput: float
    """Photos or texts a second."""
    latency_ms: float
    """The median, for one client."""
    accuracy: str = ""
    precision: str = ""
    client_bound: bool = False
    gpu_busy: float | None = None
    """The share of time in which a kernel ran, with many clients."""


class _Record:
    """What one contender has done so far."""

    def __init__(self, contender: Contender, work: Work, data: Path) -> None:
        self._contender, self._work, self._items = contender, work, work.task.items(data)
        self._answers: dict[int, Any] = {}
        self._is_scored = True
        self.timings: dict[int, list[Timing]] = defaultdict(list)
        self.gpu_busy: list[float] = []
        self.precision = ""
        self._rates: dict[int, float] = {}

    def warm_up(self, clients: int) -> None:
        """With the items that the rounds come to last."""
        self._rates[clients] = self.run(range(-clients, 0), clients, self._work.timed).throughput

    def cpu_round(self, turn: int, clients: int) -> None:
        size = self._work.alone if clients == 1 else self._work.crowd
        numbers = range(turn * size, (turn + 1) * size)
        self.timings[clients].append(self.run(numbers, clients, self._work.timed))

    def gpu_round(self, turn: int, clients: int) -> None:
        """The first round is not counted. It ends the warm-up, and shows how long one must be."""
        size = max(clients, round(self._rates[clients] * _GPU_SECONDS[clients]))
        timing, busy = gpu_use.watched(lambda: self.run(range(size), clients, self._work.timed))
        self._rates[clients] = timing.throughput
        if turn:
            self.timings[clients].append(timing)
            self.gpu_busy += busy if clients > 1 else []

    def run(self, numbers: Sequence[int], clients: int, options: Options) -> Timing:
        numbers = [number % len(self._items) for number in numbers]
        turn = self._contender([self._items[number] for number in numbers], clients, options)
        if errors := turn.timing.errors:
            raise RuntimeError(f"requests failed, so the figures would mean nothing: {errors}")
        if options == self._work.scored:
            self._answers.update(zip(numbers, turn.answers, strict=True))
        self._is_scored = turn.answers[0] is not None
        self.precision = self._work.file_precision or turn.precision
        return turn.timing

    def answers(self) -> list[Any] | None:
        """To every item. It asks for those that the timed rounds did not supply."""
        if not self._is_scored:
            return None
        numbers = range(len(self._items))
        if missing := [number for number in numbers if number not in self._answers]:
            self.run(missing, self._work.clients, self._work.scored)
        return [self._answers[number] for number in numbers]


def race(
    work: Work, entrants: list[Entrant], data: Path, device: str, accuracy: bool
) -> tuple[dict[str, Result], dict[str, float]]:
    """Each entrant's result, and the CPU's GFLOP/s in each precision that they used."""
    on_gpu = device == "cuda"
    loads = (1, _GPU_CLIENTS if on_gpu else work.clients)
    rounds = work.rounds + 1 if on_gpu else work.rounds  # A GPU's first round is not counted.
    sampled, started = defaultdict(list), time.monotonic()

    def report(step: str) -> None:
        print(f"{work.title}, {time.monotonic() - started:.0f} s: {step}", file=sys.stderr)

    with ExitStack() as stack:

        def start(entrant: Entrant) -> _Record:
            report(f"starting {entrant.name}")
            return _Record(stack.enter_context(entrant.start(work, data, device)), work, data)

        # Last first, since the peers load in the background while ours start. A GPU's host has
        # the cores to start all at once.
        with ThreadPoolExecutor(len(entrants) if on_gpu else 1) as pool:
            started_records = list(pool.map(start, entrants[::-1]))[::-1]
        records = dict(zip((each.name for each in entrants), started_records, strict=True))
        for record in records.values():
            for clients in loads:
                record.warm_up(clients)
        for turn in range(rounds):
            report(f"round {turn + 1} of {rounds}")
            for clients in loads:
                for record in list(records.values())[:: -1 if turn % 2 else 1]:
                    (record.gpu_round if on_gpu else record.cpu_round)(turn, clients)
            if not on_gpu:
                for precision in sorted({record.precision for record in records.values()}):
                    sampled[precision].append(flops.matrix_product_rate(precision))
        report("scoring")
        answers = {name: each.answers() if accuracy else None for name, each in records.items()}
    rates = {precision: max(each) for precision, each in sampled.items()}
    reference, results = answers[entrants[-1].name], {}
    for name, record in records.items():
        score = work.task.score(data, answers[name], reference) if answers[name] else ""
        results[name] = _result(work, record, score)
    report("done")
    return results, rates


def _result(work: Work, record: _Record, accuracy: str) -> Result:
    alone, crowd = record.timings.values()
    requests, seconds = sum(len(t.latencies) for t in crowd), sum(t.seconds for t in crowd)
    return Result(
        requests / seconds * work.task.units_per_item,
        1000 * median(latency for timing in alone for latency in timing.latencies),
        accuracy,
        record.precision,
        any(timing.client_bound for timing in crowd),
        mean(record.gpu_busy) if record.gpu_busy else None,
    )
