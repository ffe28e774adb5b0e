import math
from types import SimpleNamespace

import numpy as np
import pytest

from tritonpipe import Unavailable
from tritonpipe.stages.stage import Request
from tritonpipe.stages.timeouts import Timeouts


@pytest.fixture
def parts(monkeypatch):
    """The size of each part that has run. On this clock, a request takes one second."""
    sizes = []
    clock = SimpleNamespace(monotonic=lambda: sum(sizes))
    monkeypatch.setattr("tritonpipe.stages.timeouts.time", clock)
    return sizes


def answered(parts, timeouts, *, batched=True):
    def run(requests):
        parts.append(len(requests))
        return [{} for _ in requests]

    requests = [Request({"X": np.zeros((1, 1))}, timeout=timeout) for timeout in timeouts]
    runner = Timeouts(run, batched=batched)
    runner.execute([Request({"X": np.zeros((1, 1))})])
    return [not isinstance(result, Unavailable) for result in runner.execute(requests)]


def test_a_batch_stays_whole_when_nobody_is_in_a_hurry(parts):
    assert all(answered(parts, [math.inf] * 20 + [600] * 20))
    assert parts == [1, 40]


def test_only_the_requests_that_have_waited_too_long_are_dropped(parts):
    assert answered(parts, [8] * 20 + [math.inf]) == [True] * 10 + [False] * 10 + [True]
    assert max(parts) == 2


def test_a_stage_that_does_not_batch_checks_before_each_request(parts):
    assert answered(parts, [2.5] * 5, batched=False) == [True] * 3 + [False] * 2
