"""Several requests in flight, with their results in order."""

import asyncio
import queue
import threading
from collections.abc import AsyncGenerator, AsyncIterable, Awaitable, Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
AnyIterable = Iterable[Item] | AsyncIterable[Item]


def batches(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    rest = iter(items)
    while batch := list(islice(rest, size)):
        yield batch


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


async def batches_async(items: AnyIterable[Item], size: int) -> AsyncGenerator[list[Item], None]:
    batch = []
    async for item in _each(items):
        batch.append(item)
        if len(batch) == size:
            yield batch
            batch = []
    if batch:
        yield batch


async def in_order_async(
    work: Callable[[Item], Awaitable[Result]], items: AnyIterable[Item], in_flight: int
) -> AsyncGenerator[Result, None]:
    """`in_order` on an event loop. Closing it cancels the calls that are in flight."""
    if in_flight < 1:
        raise ValueError("in_flight must be at least 1")
    room, running = asyncio.Semaphore(2 * in_flight), asyncio.Semaphore(in_flight)
    calls: asyncio.Queue[asyncio.Task[Result] | None] = asyncio.Queue()

    async def call(item: Item) -> Result:
        async with running:
            return await work(item)

    async def feed() -> None:
        try:
            async for item in _each(items):
                await room.acquire()
                calls.put_nowait(asyncio.create_task(call(item)))
        finally:
            calls.put_nowait(None)

    feeder = asyncio.create_task(feed())
    try:
        while task := await calls.get():
            yield await task
            room.release()
        await feeder  # Raises what reading the items raised.
    finally:
        left = [feeder, *filter(None, (calls.get_nowait() for _ in range(calls.qsize())))]
        for unfinished in left:
            unfinished.cancel()
        await asyncio.gather(*left, return_exceptions=True)


async def _each(items: AnyIterable[Item]) -> AsyncGenerator[Item, None]:
    if isinstance(items, AsyncIterable):
        async for item in items:
            yield item
    else:
        for item in items:
            yield item
