"""Several requests in flight, with their results in order."""

import queue
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def in_order(
    work: Callable[[Item], Result], items: Iterable[Item], in_flight: int
) -> Iterator[Result]:
    """`map`, with up to `in_flight` calls at once.

    `items` is read on a thread of its own, and never far ahead. So endless input takes no more
    memory, and a result comes out when it is due even while the next item is slow to arrive.
    """
    room = threading.Semaphore(2 * in_flight)
    futures: queue.SimpleQueue[Future[Result] | BaseException | None] = queue.SimpleQueue()
    pool = ThreadPoolExecutor(in_flight)

    def feed() -> None:
        try:
            for item in items:
                room.acquire()
                futures.put(pool.submit(work, item))
            futures.put(None)
        except BaseException as error:  # Also how this ends when the reader has left.
            futures.put(error)

    threading.Thread(target=feed, daemon=True).start()
    try:
        while (future := futures.get()) is not None:
            if isinstance(future, BaseException):
                raise future
            yield future.result()
            room.release()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        room.release()
