"""Runs us and the peers in turns on one piece of work."""

import sys
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

import flops
from contenders import Contender
from lineup import Entrant
from tritonpipe.bench.load import Timing
from works import Options, Work

_GPU_LOADS = {1: 50, 8: 1024, 32: 1024, 128: 1024}


@dataclass(frozen=True)
class Result:
    throughput: float
    """Photos or texts a second."""
    latency_ms: float
    """The median, for one client."""
    accuracy: str = ""
    precision: str = ""
    client_bound: bool = False


class _Record:
    """What one contender has done so far."""

    def __init__(self, contender: Contender, work: Work, data: Path) -> None:
        self._contender, self._work, self._items = contender, work, work.task.items(data)
        self._answers: dict[int, Any] = {}
        self._is_scored = True
        self.timings: dict[int, list[Timing]] = defaultdict(list)
        self.precision = ""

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
    loads = _GPU_LOADS if device == "cuda" else {1: work.alone, work.clients: work.crowd}
    sampled, started = defaultdict(list), time.monotonic()

    def report(step: str) -> None:
        print(f"{work.title}, {time.monotonic() - started:.0f} s: {step}", file=sys.stderr)

    with ExitStack() as stack:
        records = {}
        for entrant in reversed(entrants):  # The peers load in the background while ours start.
            report(f"starting {entrant.name}")
            contender = stack.enter_context(entrant.start(work, data, device))
            records = {entrant.name: _Record(contender, work, data), **records}
        for record in records.values():
            for clients in loads:  # To warm up, with the items that the rounds come to last.
                record.run(range(-clients, 0), clients, work.timed)
        for turn in range(work.rounds):
            report(f"round {turn + 1} of {work.rounds}")
            for clients, size in loads.items():
                numbers = range(turn * size, (turn + 1) * size)
                for record in list(records.values())[:: -1 if turn % 2 else 1]:
                    record.timings[clients].append(record.run(numbers, clients, work.timed))
            if device == "cpu":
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
    def throughput(rounds: list[Timing]) -> float:
        return sum(len(t.latencies) for t in rounds) / sum(t.seconds for t in rounds)

    alone, *crowds = record.timings.values()
    best = max(crowds, key=throughput)
    return Result(
        throughput(best) * work.task.units_per_item,
        1000 * median(latency for timing in alone for latency in timing.latencies),
        accuracy,
        record.precision,
        any(timing.client_bound for timing in best),
    )
