"""Runs several forward passes side by side on a CPU, each on one thread.

Threads that share a pass meet after every layer, so all of them wait whenever one loses its core
to another stage. Lanes never wait for each other.
"""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch

Item = TypeVar("Item")
Result = TypeVar("Result")


class ThreadPool:
    def __init__(self, count: int | None = None) -> None:
        threads = torch.get_num_threads()
        self.count = count or threads
        self._pool = ThreadPoolExecutor(self.count)
        everyone = threading.Barrier(self.count)

        def go_alone(lane: int) -> None:
            everyone.wait()  # So that each thread of the pool gets one call.
            torch.get_num_threads()  # A thread's first use would undo the next line.
            torch.set_num_threads(1)

        list(self._pool.map(go_alone, range(self.count)))
        torch.set_num_threads(threads)  # OpenMP's count is each thread's own, but not MKL's.

    def map(self, run: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        return list(self._pool.map(torch.inference_mode()(run), items))


class ElasticLanes:
    """For equal items. A few all start at once, so they end together and leave no core idle.

    Many wait for one of `count` lanes instead, since taking turns on a core costs its cache.
    """

    def __init__(self, count: int) -> None:
        self.count = count
        self._few, self._many = ThreadPool(3 * count), ThreadPool(count)

    def map(self, run: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        return (self._few if len(items) <= self._few.count else self._many).map(run, items)
