"""Tries again when a server is busy or restarting. Inference changes nothing, so that is safe."""

import random
import threading
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import TypeVar

from tritonpipe.client.address import Address
from tritonpipe.client.transport import Json, Transport, Unreachable
from tritonpipe.client.waiting import Waiting
from tritonpipe.contract.tensors import Array
from tritonpipe.errors import Unavailable

Result = TypeVar("Result")

# Enough for a restart. A server that has never answered is more likely a wrong address.
_SECONDS, _SECONDS_AT_FIRST = 30.0, 2.0
_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 1.0


class Retrying:
    """A transport that tries again for `retry_for` seconds after a call's first failure.

    No try starts later than `timeout` seconds after the call did.
    """

    def __init__(
        self,
        transport: Transport,
        waiting: Waiting,
        retry_for: float | None,
        timeout: float,
        address: Address,
    ) -> None:
        self._transport, self._retry_for, self._timeout = transport, retry_for, timeout
        self._address, self._waiting = address, waiting
        self._reached = False
        self._closed = threading.Event()

    async def infer(
        self,
        model: str,
        inputs: Mapping[str, Array],
        parameters: Mapping[str, str],
        outputs: Sequence[str],
        request_id: str = "",
    ) -> dict[str, Array]:
        return await self._insist(
            lambda: self._transport.infer(model, inputs, parameters, outputs, request_id)
        )

    async def ready(self) -> bool:
        ready = await self._transport.ready()
        self._reached |= ready
        return ready

    async def metadata(self, model: str) -> Json:
        return await self._insist(lambda: self._transport.metadata(model))

    async def config(self, model: str) -> Json:
        return await self._insist(lambda: self._transport.config(model))

    async def statistics(self) -> list[Json]:
        return await self._insist(self._transport.statistics)

    async def close(self) -> None:
        self._closed.set()
        await self._transport.close()

    async def _insist(self, call: Callable[[], Awaitable[Result]]) -> Result:
        start, first_failure, pause = time.monotonic(), None, _FIRST_PAUSE
        while True:
            try:
                result = await call()
            except Unavailable as error:
                self._reached |= not isinstance(error, Unreachable)
                first_failure = first_failure or time.monotonic()
                since = first_failure if self._reached else start
                left = min(since + self._patience(), start + self._timeout) - time.monotonic()
                if left > 0:
                    # Jitter keeps clients that were refused together from coming back together.
                    seconds = min(left, random.uniform(pause / 2, pause))
                    await self._waiting.sleep(seconds, unless=self._closed)
                if left <= 0 or self._closed.is_set():
                    advice = (
                        None
                        if self._reached
                        else await self._waiting.call(self._address.wrong_scheme)
                    )
                    if advice:
                        raise Unreachable(f"no answer from {self._address.url}: {advice}") from None
                    raise
                pause = min(2 * pause, _LONGEST_PAUSE)
            else:
                self._reached = True
                return result

    def _patience(self) -> float:
        if self._retry_for is not None:
            return self._retry_for
        return _SECONDS if self._reached else _SECONDS_AT_FIRST
