"""KServe v2 over gRPC."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from tritonclient import grpc
from tritonclient.utils import InferenceServerException

from tritonpipe.client.transport import (
    CONNECT_SECONDS,
    PASSING,
    Json,
    Unreachable,
    key_header,
    key_refused,
    tensors,
    without_wrapping,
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
    def __init__(self, address: str, timeout: float, api_key: str | None) -> None:
        self._key = key_header(GRPC_API_KEY_HEADER, api_key)
        self._url, self._timeout = f"grpc://{address}", timeout
        self._client = grpc.InferenceServerClient(address, channel_args=_CHANNEL)

    def infer(
        self,
        model: str,
        inputs: Mapping[str, Array],
        parameters: Mapping[str, str],
        outputs: Sequence[str],
    ) -> dict[str, Array]:
        with self._our_errors():
            result = self._client.infer(
                model,
                tensors(grpc, inputs),
                outputs=[grpc.InferRequestedOutput(name) for name in outputs] or None,
                parameters=dict(parameters),
                headers=self._key,
                client_timeout=self._timeout,
            )
        return {
            output.name: result.as_numpy(output.name) for output in result.get_response().outputs
        }

    def ready(self) -> bool:
        try:
            return bool(self._client.is_server_ready(client_timeout=self._timeout))
        except InferenceServerException:
            return False

    def metadata(self, model: str) -> Json:
        with self._our_errors():
            return dict(
                self._client.get_model_metadata(model, as_json=True, client_timeout=self._timeout)
            )

    def statistics(self) -> list[Json]:
        with self._our_errors():
            found = self._client.get_inference_statistics(
                as_json=True, client_timeout=self._timeout
            )
        return list(found.get("model_stats", ()))

    def close(self) -> None:
        self._client.close()

    @contextmanager
    def _our_errors(self) -> Iterator[None]:
        try:
            yield
        except InferenceServerException as error:
            status = str(error.status()).removeprefix("StatusCode.")
            raise self._ours(status, without_wrapping(error.message())) from None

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
        # The gRPC port stays open while a server that is stopping unloads its models.
        return (Unavailable if "has no available versions" in message else ServerError)(message)
