"""The two ways in which a client waits: by blocking its thread, or on an event loop.

The client's logic is written once, as coroutines. Over a blocking transport they never suspend, so
`finish` runs them with no event loop, also in a thread that has one running.
"""

import asyncio
import threading
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

Value = TypeVar("Value")


class Blocking:
    async def call(self, function: Callable[[], Value]) -> Value:
        return function()

    async def sleep(self, seconds: float, unless: threading.Event) -> None:
        unless.wait(seconds)


class OnEventLoop:
    async def call(self, function: Callable[[], Value]) -> Value:
        return await asyncio.to_thread(function)

    async def sleep(self, seconds: float, unless: threading.Event) -> None:
        await asyncio.sleep(0 if unless.is_set() else seconds)


Waiting = Blocking | OnEventLoop


def finish(coroutine: Coroutine[Any, Any, Value]) -> Value:
    """The result of a coroutine that never suspends."""
    try:
        coroutine.send(None)
    except StopIteration as done:
        result: Value = done.value
        return result
    raise RuntimeError("a blocking call tried to wait on an event loop")
