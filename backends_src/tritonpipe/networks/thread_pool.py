"""Runs several forward passes side by side on a CPU, each on one thread.

Threads that share a pass meet after every layer, so all of them wait whenever one loses its core
to another stage. Threads with a pass each never wait for each other.
"""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch

from tritonpipe.networks.process import set_torch_threads

Item = TypeVar("Item")
Result = TypeVar("Result")


class ThreadPool:
    """Workers in which torch is single-threaded. By default, as many as torch has threads."""

    def __init__(self, count: int | None = None) -> None:
        threads = torch.get_num_threads()
        self.count = count or threads
        self._pool = ThreadPoolExecutor(self.count)
        all_started = threading.Barrier(self.count)

        def set_up_worker(_: int) -> None:
            all_started.wait()  # So that each worker gets one call.
            set_torch_threads(1)

        list(self._pool.map(set_up_worker, range(self.count)))
        set_torch_threads(threads)  # OpenMP's count is each thread's own, but not MKL's.

    def map(self, run: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        return list(self._pool.map(torch.inference_mode()(run), items))


class ElasticThreadPool:
    """A pool for items of equal cost, which starts up to three times `count` of them at once.

    They then end together, and leave no core idle. More items than that queue for `count` workers
    instead, since taking turns on a core costs its cache.
    """

    def __init__(self, count: int) -> None:
        self.count = count
        self._for_few, self._for_many = ThreadPool(3 * count), ThreadPool(count)

    def map(self, run: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        pool = self._for_few if len(items) <= self._for_few.count else self._for_many
        return pool.map(run, items)
