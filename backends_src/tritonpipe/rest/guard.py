"""ASGI middleware round every route: request ids, the key, the body's limits, errors, the log."""

import re
import secrets
import time
import traceback
from collections.abc import Callable
from http import HTTPStatus

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tritonpipe.client.transport import Json
from tritonpipe.contract.access import API_KEY_HEADER
from tritonpipe.contract.logs import Level, LogEntry, RateLimit
from tritonpipe.errors import TritonpipeError
from tritonpipe.rest import RestOptions
from tritonpipe.rest.errors import Refusal, refusal_for
from tritonpipe.rest.json_bodies import json_reply
from tritonpipe.rest.uploads import BodyBudget, Upload

REQUEST_ID_HEADER = "X-Request-ID"
_OPEN_ROUTES = ("/health", "/openapi.json")
_MAX_ID_CHARACTERS, _MAX_LOGGED_CHARACTERS = 128, 200
_SHORTEST_KEY_IN_ID = 8  # A shorter key would be found in ids by chance.
_CLIENT_LEFT = 499  # As in nginx's log.
# The messages of other statuses may quote a request, so the log leaves them out.
_LOGGED_CAUSES = (401, 408, 413, 503)


class Guard:
    def __init__(
        self, app: ASGIApp, options: RestOptions, error_body: Callable[[str, HTTPException], Json]
    ) -> None:
        """`error_body` gives an error the form of the protocol that a path belongs to."""
        self._app, self._key, self._error_body = app, options.api_key, error_body
        self._budget = BodyBudget(options.max_body_bytes)
        self._log = _RequestLog(options)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        began, headers = time.perf_counter(), Headers(scope=scope)
        request_id = scope["state"]["request_id"] = self._request_id(headers)
        upload = Upload(headers, receive, self._budget)

        async def send_with_id(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message)[REQUEST_ID_HEADER] = request_id
            await send(message)

        try:
            refusal = await self._answer(scope, headers, upload, send_with_id)
            self._log.add(scope, refusal, time.perf_counter() - began)
            if refusal:
                await self._refuse(refusal, scope["path"], upload, send_with_id)
        finally:
            upload.release()

    async def _answer(
        self, scope: Scope, headers: Headers, upload: Upload, send: Send
    ) -> HTTPException | None:
        """Returns the refusal to send, if the route has sent no reply."""
        try:
            if scope["path"] not in _OPEN_ROUTES:
                self._check_key(headers)
            upload.check_size()
            if headers.get("content-encoding", "identity") != "identity":
                raise Refusal(415, "expected a body with no Content-Encoding")
            await self._app(scope, upload.receive, send)
        except HTTPException as error:
            return error.with_traceback(None)  # Its frames would keep the body in memory.
        except TritonpipeError as error:
            return refusal_for(error)
        except ClientDisconnect:
            return Refusal(_CLIENT_LEFT, "the client left")
        except Exception as error:
            self._log.crashed(scope, error)
            return Refusal(500, f"{type(error).__name__} in the REST API; its log has the place")
        return None

    async def _refuse(self, refusal: HTTPException, path: str, upload: Upload, send: Send) -> None:
        reply = json_reply(self._error_body(path, refusal))
        reply.headers.update(refusal.headers or {})
        if upload.unread:
            reply.headers["Connection"] = "close"
        start = {"status": refusal.status_code, "headers": reply.raw_headers}
        await send({"type": "http.response.start", **start})
        await send({"type": "http.response.body", "body": reply.body, "more_body": True})
        await upload.discard()
        await send({"type": "http.response.body"})

    def _check_key(self, headers: Headers) -> None:
        if not self._key:
            return
        scheme, _, token = headers.get("authorization", "").partition(" ")
        given = [headers.get(API_KEY_HEADER, ""), token if scheme.lower() == "bearer" else ""]
        key = self._key.encode()
        if not any(secrets.compare_digest(it.strip().encode(), key) for it in given):
            problem = "the API key is wrong" if any(given) else "an API key is needed"
            ways = f"`Authorization: Bearer KEY` or `{API_KEY_HEADER}: KEY`"
            raise Refusal(401, f"{problem}; send the server's as {ways}")

    def _request_id(self, headers: Headers) -> str:
        given = headers.get(REQUEST_ID_HEADER, "")
        if self._key and len(self._key) >= _SHORTEST_KEY_IN_ID and self._key in given:
            given = ""
        safe = re.sub(r"[^A-Za-z0-9_.:/@+=-]", "_", given[:_MAX_ID_CHARACTERS])
        return safe or secrets.token_hex(16)


class _RequestLog:
    """An entry for each failure, and with the access log for every request. None has content."""

    def __init__(self, options: RestOptions) -> None:
        self._show, self._access = options.show, options.access_log
        # Two limits, so that a flood of bad requests hides no fault of the server.
        self._limits = {level: RateLimit(self._omitted) for level in ("warning", "error")}

    def add(self, scope: Scope, refusal: HTTPException | None, seconds: float) -> None:
        status = refusal.status_code if refusal else 200
        fields: Json = {**_place(scope), "status": status, "ms": round(seconds * 1000, 2)}
        level: Level = "error" if status == 500 else "warning"
        if refusal and self._limits[level].admits():
            safe = status in (*_LOGGED_CAUSES, _CLIENT_LEFT)
            cause = refusal.detail[:_MAX_LOGGED_CHARACTERS] if safe else HTTPStatus(status).phrase
            self._show(LogEntry(level, cause, event="request_failed", **fields))
        if self._access:
            self._show(LogEntry("info", "answered", event="request", **fields))

    def crashed(self, scope: Scope, error: Exception) -> None:
        if self._limits["error"].admits():
            frames = "".join(traceback.format_tb(error.__traceback__))
            fields = _place(scope) | {"traceback": frames}
            self._show(LogEntry("error", type(error).__name__, event="request_failed", **fields))

    def _omitted(self, count: int) -> None:
        message = f"{count} more failed requests were not logged"
        self._show(LogEntry("warning", message, event="lines_omitted", stage="rest", count=count))


def _place(scope: Scope) -> Json:
    return {
        "stage": "rest",
        "request_id": scope["state"]["request_id"],
        "method": scope["method"][:_MAX_LOGGED_CHARACTERS],
        "path": scope["path"][:_MAX_LOGGED_CHARACTERS],
    }
