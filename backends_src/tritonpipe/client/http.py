"""KServe v2 over HTTP, with binary tensors, for `Client`.

tritonclient encodes and decodes, but urllib3 carries: tritonclient's gevent connections can't be
shared between threads.
"""

import json
from collections.abc import Mapping, Sequence
from http.client import BadStatusLine
from typing import Any
from urllib.parse import quote, urlsplit

import urllib3
from tritonclient import http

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
from tritonpipe.contract.access import API_KEY_HEADER
from tritonpipe.contract.tensors import Array
from tritonpipe.errors import InvalidInput, ServerError, TritonpipeError, Unavailable, gist

MOST_CONNECTIONS = 256
_JSON_LENGTH = "Inference-Header-Content-Length"
_INVALID = (400, 413)
_UNAVAILABLE = (429, 502, 503, 504)  # All but 503 come from a proxy.


class HttpTransport:
    def __init__(self, url: str, timeout: float, api_key: str | None) -> None:
        self._key = key_header(API_KEY_HEADER, api_key)
        self._url, self._timeout = url.rstrip("/"), timeout
        self._pool: urllib3.HTTPConnectionPool | None = None

    async def infer(
        self,
        model: str,
        inputs: Mapping[str, Array],
        parameters: Mapping[str, str],
        outputs: Sequence[str],
        request_id: str = "",
    ) -> dict[str, Array]:
        body, json_length = http.InferenceServerClient.generate_request_body(
            tensors(http, inputs),
            outputs=[http.InferRequestedOutput(name) for name in outputs] or None,
            request_id=request_id,
            timeout=microseconds(self._timeout),
            parameters=dict(parameters),
        )
        headers = {_JSON_LENGTH: str(json_length)} if json_length else {}
        reply = self._request(f"models/{quote(model, safe='')}/infer", body, headers)
        return arrays(
            http.InferenceServerClient.parse_response_body(
                reply.data, header_length=reply.headers.get(_JSON_LENGTH)
            )
        )

    async def ready(self) -> bool:
        try:
            return self._request("health/ready").status == 200
        except (ServerError, InvalidInput):
            return False

    async def metadata(self, model: str) -> Json:
        return self._json(f"models/{quote(model, safe='')}")

    async def config(self, model: str) -> Json:
        return self._json(f"models/{quote(model, safe='')}/config")

    async def statistics(self) -> list[Json]:
        return list(self._json("models/stats")["model_stats"])

    async def close(self) -> None:
        pool, self._pool = self._pool, None
        if pool:
            pool.close()

    def _json(self, route: str) -> Json:
        try:
            return dict(json.loads(self._request(route).data))
        except (ValueError, TypeError):
            raise not_kserve(self._url) from None

    def _request(
        self, route: str, body: bytes | None = None, headers: Mapping[str, str] | None = None
    ) -> urllib3.BaseHTTPResponse:
        path, headers = f"{urlsplit(self._url).path}/v2/{route}", {**self._key, **(headers or {})}
        try:
            pool = self._pool = self._pool or _pool(self._url, self._timeout)
            reply = pool.urlopen("POST" if body else "GET", path, body, headers)
        except urllib3.exceptions.HTTPError as error:
            cause = error.__cause__ or error.__context__ or error
            # The text of a BadStatusLine is whatever bytes came, which may be binary.
            said = "it does not speak HTTP" if type(cause) is BadStatusLine else gist(cause)
            raise Unreachable(f"no answer from {self._url}: {said}") from error
        if reply.status == 200:
            return reply
        try:
            message = str(json.loads(reply.data)["error"])
        except (ValueError, LookupError, TypeError):
            message = f"{self._url} answered {reply.status} {reply.reason}"
        raise refusal(self._url, reply.status, message, key_sent=bool(self._key))


def arrays(result: Any) -> dict[str, Array]:
    """The outputs of a `tritonclient.http.InferResult`."""
    return {o["name"]: result.as_numpy(o["name"]) for o in result.get_response()["outputs"]}


def not_kserve(url: str) -> ServerError:
    return ServerError(f"{url} does not answer as a KServe v2 server")


def refusal(url: str, status: int, message: str, *, key_sent: bool) -> TritonpipeError:
    """Our error for a reply whose status is not 200."""
    if status in (401, 403):
        return key_refused(url, key_sent)
    message = plain_message(message)
    if status == 404 and "model" not in message and (path := urlsplit(url).path):
        message += f"; {path} in the URL is a prefix for a gateway, and names no pipeline"
    if status in _INVALID:
        return InvalidInput(message)
    passing = status in _UNAVAILABLE or PASSING.search(message)
    return (Unavailable if passing else ServerError)(message)


def _pool(url: str, timeout: float) -> urllib3.HTTPConnectionPool:
    pool = urllib3.connection_from_url(
        url, maxsize=MOST_CONNECTIONS, timeout=timeout, retries=False
    )

    # urllib3's own connect timeout also bounds sending the request, which may be large.
    class Connection(pool.ConnectionCls):  # type: ignore[misc, name-defined]
        def connect(self) -> None:
            self.timeout = min(timeout, CONNECT_SECONDS)
            super().connect()
            self.timeout = timeout
            self.sock.settimeout(timeout)

    pool.ConnectionCls = Connection
    return pool
