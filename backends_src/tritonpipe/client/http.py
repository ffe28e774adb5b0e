"""KServe v2 over HTTP, with binary tensors.

tritonclient encodes and decodes, but does not carry: its gevent connections can't be shared between
threads.
"""

import json
from collections.abc import Mapping, Sequence
from urllib.parse import quote, urlsplit

from tritonclient import http

from tritonpipe.client.connections import Connections, Reply
from tritonpipe.client.transport import (
    PASSING,
    Json,
    key_header,
    key_refused,
    tensors,
    without_wrapping,
)
from tritonpipe.contract.access import API_KEY_HEADER
from tritonpipe.contract.tensors import Array
from tritonpipe.errors import InvalidInput, ServerError, Unavailable

_JSON_LENGTH = "Inference-Header-Content-Length"
_INVALID = (400, 413)
_UNAVAILABLE = (429, 502, 503, 504)  # All but 503 come from a proxy.


class HttpTransport:
    def __init__(self, url: str, timeout: float, api_key: str | None) -> None:
        self._key = key_header(API_KEY_HEADER, api_key)
        self._url = url.rstrip("/")
        self._connections = Connections(self._url, timeout)

    def infer(
        self,
        model: str,
        inputs: Mapping[str, Array],
        parameters: Mapping[str, str],
        outputs: Sequence[str],
    ) -> dict[str, Array]:
        body, json_length = http.InferenceServerClient.generate_request_body(
            tensors(http, inputs),
            outputs=[http.InferRequestedOutput(name) for name in outputs] or None,
            parameters=dict(parameters),
        )
        headers = {_JSON_LENGTH: str(json_length)} if json_length else {}
        reply = self._request(f"models/{quote(model, safe='')}/infer", body, headers)
        result = http.InferenceServerClient.parse_response_body(
            reply.data, header_length=reply.headers.get(_JSON_LENGTH)
        )
        return {o["name"]: result.as_numpy(o["name"]) for o in result.get_response()["outputs"]}

    def ready(self) -> bool:
        try:
            return self._request("health/ready").status == 200
        except (ServerError, InvalidInput):
            return False

    def metadata(self, model: str) -> Json:
        return self._json(f"models/{quote(model, safe='')}")

    def statistics(self) -> list[Json]:
        return list(self._json("models/stats")["model_stats"])

    def close(self) -> None:
        self._connections.close()

    def _json(self, route: str) -> Json:
        try:
            return dict(json.loads(self._request(route).data))
        except (ValueError, TypeError):
            raise ServerError(f"{self._url} does not answer as a KServe v2 server") from None

    def _request(
        self, route: str, body: bytes | None = None, headers: Mapping[str, str] | None = None
    ) -> Reply:
        reply = self._connections.exchange(f"/v2/{route}", body, {**self._key, **(headers or {})})
        if reply.status == 200:
            return reply
        if reply.status in (401, 403):
            raise key_refused(self._url, bool(self._key))
        try:
            message = without_wrapping(json.loads(reply.data)["error"])
        except (ValueError, LookupError, TypeError):
            message = f"{self._url} answered {reply.status} {reply.reason}"
        if reply.status == 404 and "model" not in message and (path := urlsplit(self._url).path):
            message += f"; {path} in the URL is a prefix for a gateway, and names no pipeline"
        if reply.status in _INVALID:
            raise InvalidInput(message)
        passing = reply.status in _UNAVAILABLE or PASSING.search(message)
        raise (Unavailable if passing else ServerError)(message)
