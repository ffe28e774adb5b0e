"""The console's HTTP calls. `Client` won't do: it has no model versions and no raw bodies."""

import json
import ssl
import struct
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

import urllib3

from tritonpipe.client.transport import Json
from tritonpipe.console.cancellation import Cancellation
from tritonpipe.console.target import Target
from tritonpipe.errors import ServerError, Unavailable, gist

JSON_LENGTH = "Inference-Header-Content-Length"
_SHORT_TIMEOUT = urllib3.Timeout(connect=3, read=10)
_INFERENCE_TIMEOUT = urllib3.Timeout(connect=3, read=600)


@dataclass(frozen=True)
class HttpReply:
    status: int
    body: bytes
    json_length: int | None
    """Where binary tensors begin, if there are any."""
    seconds: float

    def checked(self) -> "HttpReply":
        """Returns this reply if it is HTTP 200, and otherwise raises the server's error."""
        if self.status == 200:
            return self
        try:
            message = str(json.loads(self.body)["error"])
        except (ValueError, LookupError, TypeError):
            message = " ".join(self.body[:300].decode(errors="replace").split())
        raise ServerError(f"{message[:2000] or 'the server gave no reason'} (HTTP {self.status})")


def request(target: Target, route: str, body: bytes | None = None) -> HttpReply:
    """Send a request with a short timeout, for routes that a healthy server answers at once."""
    return _exchange(target, target.url + route, body, target.headers, _SHORT_TIMEOUT)


def request_json(target: Target, route: str) -> Json:
    with expect_kserve(target):
        return dict(json.loads(request(target, route).checked().body))


def post_inference(
    target: Target,
    route: str,
    body: bytes,
    json_length: int | None = None,
    cancellation: Cancellation | None = None,
) -> HttpReply:
    headers = target.headers | body_headers(json_length)
    url = f"{target.url}{route}/infer"
    return _exchange(target, url, body, headers, _INFERENCE_TIMEOUT, cancellation)


def body_headers(json_length: int | None) -> dict[str, str]:
    if json_length is None:
        return {"Content-Type": "application/json"}
    return {"Content-Type": "application/octet-stream", JSON_LENGTH: str(json_length)}


def scrape(target: Target) -> HttpReply:
    return _exchange(target, target.metrics_url, None, {}, _SHORT_TIMEOUT)


@contextmanager
def expect_kserve(target: Target) -> Iterator[None]:
    """Turn an error in parsing a reply into "this is not a KServe v2 server"."""
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError, struct.error):
        raise ServerError(f"{target.url} does not answer as a KServe v2 server") from None


def _exchange(
    target: Target,
    url: str,
    body: bytes | None,
    headers: Mapping[str, str],
    timeout: urllib3.Timeout,
    cancellation: Cancellation | None = None,
) -> HttpReply:
    start = time.perf_counter()
    try:
        # No connection is kept, since an idle one holds up Triton's shutdown. No redirect is
        # followed, since it would take the request, and the key, to another server.
        with urllib3.PoolManager(retries=False, timeout=timeout) as pool:
            if cancellation:
                _watch(pool.connection_from_url(url), cancellation)
            reply = pool.request(
                "GET" if body is None else "POST",
                url,
                body=body,
                headers={"Connection": "close", **headers},
                redirect=False,
            )
    except urllib3.exceptions.HTTPError as error:
        place = target.metrics_url if url == target.metrics_url else target.url
        raise Unavailable(f"no answer from {place}: {_cause(error)}") from error
    data = reply.data
    if target.api_key and reply.status != 200:  # A gateway may quote the key that it refuses.
        data = data.replace(target.api_key.encode(), b"[the API key]")
    length = reply.headers.get(JSON_LENGTH, "")
    seconds = time.perf_counter() - start
    return HttpReply(reply.status, data, int(length) if length.isdecimal() else None, seconds)


def _watch(pool: urllib3.HTTPConnectionPool, cancellation: Cancellation) -> None:
    """urllib3 can't cancel a request, so this hands its socket to `cancellation`."""

    class WatchedConnection(pool.ConnectionCls):  # type: ignore[name-defined,misc]
        def connect(self) -> None:
            super().connect()
            cancellation.watch(self.sock)

    pool.ConnectionCls = WatchedConnection


def _cause(error: Exception) -> str:
    if isinstance(error, urllib3.exceptions.ProtocolError):
        return "the connection broke, or this is not an HTTP port"
    cause = error.__cause__ or error.__context__ or error
    if isinstance(cause, ssl.SSLCertVerificationError):
        return (
            f"its certificate is not trusted: {cause.verify_message.rstrip('.')}. "
            "To trust your own authority, start the console with SSL_CERT_FILE naming its file"
        )
    return getattr(cause, "strerror", None) or gist(cause)
