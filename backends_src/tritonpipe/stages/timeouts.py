"""Drops the requests of a batch that wait past their timeout for those ahead of them.

Triton applies a timeout only in its queue, and one batch may take the whole queue.
"""

import math
import time
from collections import deque
from collections.abc import Callable, Sequence

from tritonpipe.errors import TritonpipeError, Unavailable
from tritonpipe.stages.stage import Reply, Request

Results = list[Reply | TritonpipeError]

# A part of a batch should take no more than this share of the shortest timeout.
_SHARE_OF_TIMEOUT = 0.25


class Timeouts:
    """Runs a batch in parts, if it would take long beside its requests' timeouts."""

    def __init__(self, run: Callable[[Sequence[Request]], Results], *, batched: bool) -> None:
        self._run, self._batched = run, batched
        self._seconds_per_item = math.inf

    def execute(self, requests: Sequence[Request]) -> Results:
        began = time.monotonic()
        budget = _SHARE_OF_TIMEOUT * min((request.timeout for request in requests), default=0)
        waiting = deque(enumerate(requests))
        results: dict[int, Reply | TritonpipeError] = {}
        while waiting:
            part: dict[int, Request] = {}
            items, started = 0, time.monotonic()
            while waiting and (not part or self._fits(items + waiting[0][1].items, budget)):
                index, request = waiting.popleft()
                if started - began > request.timeout:
                    results[index] = Unavailable("Request timeout expired")  # As Triton words it.
                else:
                    part[index], items = request, items + request.items
            if part:
                results.update(zip(part, self._run(list(part.values())), strict=True))
                self._seconds_per_item = (time.monotonic() - started) / max(1, items)
        return [results[index] for index in range(len(requests))]

    def _fits(self, items: int, budget: float) -> bool:
        return self._batched and items * self._seconds_per_item <= budget
