"""KServe v2 over gRPC, through tritonclient's blocking client or its aio twin."""

import asyncio
import re
from collections.abc import Mapping, Sequence
from typing import Any

from tritonclient import grpc
from tritonclient.utils import InferenceServerException

from tritonpipe.client.transport import (
    CONNECT_SECONDS,
    PASSING,
    Json,
    Unreachable,
    key_header,
    key_refused,
    microseconds,
    plain_message,
    tensors,
)
from tritonpipe.contract.access import GRPC_API_KEY_HEADER
from tritonpipe.contract.tensors import Array
from tritonpipe.errors import InvalidInput, ServerError, TritonpipeError, Unavailable

_NO_CONNECTION = re.compile(r"failed to connect|DNS resolution|errors resolving")
_CHANNEL = [
    ("grpc.max_send_message_length", grpc.MAX_GRPC_MESSAGE_SIZE),
    ("grpc.max_receive_message_length", grpc.MAX_GRPC_MESSAGE_SIZE),
    # By default a channel stays away from a restarted server for up to two minutes.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    ("grpc.min_reconnect_backoff_ms", 1000 * CONNECT_SECONDS),  # In truth, the time to connect.
]


class GrpcTransport:
    def __init__(
        self, address: str, timeout: float, api_key: str | None, *, on_event_loop: bool = False
    ) -> None:
        self._key = key_header(GRPC_API_KEY_HEADER, api_key)
        self._address, self._url, self._timeout = address, f"grpc://{address}", timeout
        self._on_event_loop = on_event_loop
        self._client: Any = None
        if not on_event_loop:
            self._client = grpc.InferenceServerClient(address, channel_args=_CHANNEL)

    async def infer(
        self,
        model: str,
        inputs: Mapping[str, Array],
        parameters: Mapping[str, str],
        outputs: Sequence[str],
        request_id: str = "",
    ) -> dict[str, Array]:
        result = await self._call(
            "infer",
            model,
            tensors(grpc, inputs),
            outputs=[grpc.InferRequestedOutput(name) for name in outputs] or None,
            request_id=request_id,
            timeout=microseconds(self._timeout),
            parameters=dict(parameters),
            headers=self._key,
        )
        return {
            output.name: result.as_numpy(output.name) for output in result.get_response().outputs
        }

    async def ready(self) -> bool:
        try:
            return bool(await self._call("is_server_ready"))
        except TritonpipeError:
            return False

    async def metadata(self, model: str) -> Json:
        return dict(await self._call("get_model_metadata", model, as_json=True))

    async def config(self, model: str) -> Json:
        return dict((await self._call("get_model_config", model, as_json=True))["config"])

    async def statistics(self) -> list[Json]:
        found = await self._call("get_inference_statistics", as_json=True)
        return list(found.get("model_stats", ()))

    async def close(self) -> None:
        if not self._on_event_loop:
            self._client.close()
        elif self._client:
            client, self._client = self._client, None
            await client.close()

    async def _call(self, method: str, *arguments: Any, **options: Any) -> Any:
        if self._client is None:  # Only now, because an aio channel binds to the running loop.
            from tritonclient.grpc import aio

            self._client = aio.InferenceServerClient(self._address, channel_args=_CHANNEL)
        try:
            reply = getattr(self._client, method)(
                *arguments, client_timeout=self._timeout, **options
            )
            return await reply if self._on_event_loop else reply
        except asyncio.CancelledError:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            # gRPC also cancels the calls of a channel that is closed.
            raise Unreachable(f"no answer from {self._url}: the client was closed") from None
        except InferenceServerException as error:
            status = str(error.status()).removeprefix("StatusCode.")
            raise self._ours(status, plain_message(error.message())) from None

    def _ours(self, status: str, message: str) -> TritonpipeError:
        if status == "INVALID_ARGUMENT":
            return InvalidInput(message)
        # Triton says UNAVAILABLE for a wrong key, a full queue and a lost connection alike.
        if status == "UNAUTHENTICATED" or "protocol is restricted" in message:
            return key_refused(self._url, bool(self._key))
        if status == "DEADLINE_EXCEEDED" or _NO_CONNECTION.search(message):
            return Unreachable(f"no answer from {self._url}: {message}")
        if status in ("UNAVAILABLE", "CANCELLED") or PASSING.search(message):
            return Unavailable(f"no answer from {self._url}: {message}")
        return ServerError(message)
