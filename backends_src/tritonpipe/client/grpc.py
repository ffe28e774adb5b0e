"""KServe v2 over gRPC."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from tritonclient import grpc
from tritonclient.utils import InferenceServerException

from tritonpipe.client.transport import Json, tensors, without_wrapping
from tritonpipe.contract.access import GRPC_API_KEY_HEADER
from tritonpipe.contract.tensors import Array
from tritonpipe.errors import InvalidInput, ServerError, Unavailable


class GrpcTransport:
    def __init__(self, address: str, timeout: float, api_key: str | None) -> None:
        self._key = {GRPC_API_KEY_HEADER: api_key} if api_key else None
        self._address, self._timeout = address, timeout
        self._client = grpc.InferenceServerClient(address)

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
            message = without_wrapping(error.message())
            match str(error.status()).removeprefix("StatusCode."):
                case "INVALID_ARGUMENT":
                    raise InvalidInput(message) from None
                case "UNAVAILABLE" | "DEADLINE_EXCEEDED":
                    raise Unavailable(f"no answer from grpc://{self._address}: {message}") from None
            raise ServerError(message) from None
