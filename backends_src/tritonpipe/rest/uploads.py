"""Bounds the size of each request's body, the time that it takes, and the memory of them all."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass

from starlette.datastructures import Headers
from starlette.types import Message, Receive

from tritonpipe.contract.settings import MIB
from tritonpipe.rest.errors import Refusal

_ALL_BODIES_BYTES = 512 * MIB
_SLOWEST_BYTES_PER_SECOND, _PATIENCE_SECONDS = 4096, 20
_DISCARD_SECONDS, _DISCARD_PAUSE_SECONDS = 10, 1


@dataclass
class BodyBudget:
    """Shared by all requests. Bytes count as they arrive, so a slow upload reserves nothing."""

    max_body_bytes: int
    held: int = 0

    @property
    def free(self) -> int:
        return max(_ALL_BODIES_BYTES, 2 * self.max_body_bytes) - self.held


class Upload:
    """One request's body. `receive` stands in for ASGI's, and raises past a limit."""

    def __init__(self, headers: Headers, receive: Receive, budget: BodyBudget) -> None:
        self._receive, self._budget = receive, budget
        self._declared, self._size = int(headers.get("content-length", 0)), 0
        self._seconds_left: float = _PATIENCE_SECONDS
        self.unread = self._declared > 0 or "transfer-encoding" in headers

    def check_size(self) -> None:
        if max(self._declared, self._size) > (limit := self._budget.max_body_bytes):
            raise Refusal(413, f"the body is over the limit of {limit} bytes (--max-body-bytes)")

    async def receive(self) -> Message:
        if not self.unread:
            return await self._receive()
        began = time.monotonic()
        try:
            message = await self._next(self._seconds_left)
        except TimeoutError:
            raise Refusal(408, "the body came too slowly") from None
        size = len(message.get("body", b""))
        earned = size / _SLOWEST_BYTES_PER_SECOND - (time.monotonic() - began)
        self._seconds_left = min(self._seconds_left + earned, _PATIENCE_SECONDS)
        self._size += size
        self._budget.held += size
        self.check_size()
        # A body must leave as much room as it takes, so large ones can't shut out small ones.
        if self._size > self._budget.free:
            raise Refusal(503, "too many large bodies are being handled; try again")
        return message

    def release(self) -> None:
        self._budget.held -= self._size
        self._size = 0

    async def discard(self) -> None:
        """Drop what still comes. Many clients read a refusal only once they have sent it all."""
        self.release()
        with suppress(TimeoutError):
            async with asyncio.timeout(_DISCARD_SECONDS):
                while self.unread:
                    await self._next(_DISCARD_PAUSE_SECONDS)

    async def _next(self, seconds: float) -> Message:
        async with asyncio.timeout(seconds):
            message = await self._receive()
        self.unread = message.get("more_body", False)
        return message
