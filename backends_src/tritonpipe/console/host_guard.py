"""ASGI middleware in front of Gradio, which keeps the page and the console from other hosts."""

import json
import re
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tritonpipe.console.target import is_loopback

# Gradio has many more routes, and some of them fetch a URL that the caller names.
_ROUTES = re.compile(
    r"/(|config/?|theme\.css|manifest\.json|favicon\.ico|(assets|static|svelte)/.*)"
    r"|/gradio_api/(app_id|info|cancel|upload|upload_progress|queue/(join|data)|heartbeat/\w+)/?"
    r"|/gradio_api/file=(/|[A-Za-z]:).*"
)
_CONTENT_SECURITY_POLICY = (
    "default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:; frame-ancestors 'self'"
)


class HostGuard:
    def __init__(self, app: ASGIApp, loopback: bool) -> None:
        self._app = app
        self._loopback = loopback

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        refusal = self._refusal(scope)
        unread: list[Message] = []
        if not refusal and scope["path"].startswith("/gradio_api/queue/join"):
            body = await Request(scope, receive).body()
            unread.append({"type": "http.request", "body": body})
            refusal = (
                "the console takes uploads, and fetches no URL"
                if _names_file_by_url(body)
                else None
            )
        if refusal:
            return await PlainTextResponse(refusal, 403)(scope, receive, send)

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        async def with_policy(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).append(
                    "Content-Security-Policy", _CONTENT_SECURITY_POLICY
                )
            await send(message)

        await self._app(scope, replay, with_policy)

    def _refusal(self, scope: Scope) -> str | None:
        if not _ROUTES.fullmatch(scope["path"]):
            return "the console has no such page"
        # Check Host and Origin against DNS rebinding and cross-site posts: any web site can point
        # its own name at 127.0.0.1, or have a browser post here.
        headers = Headers(scope=scope)
        sources = [f"//{headers.get('host', '')}", *headers.getlist("origin")]
        if self._loopback and not all(map(_names_loopback, sources)):
            return "open the console as 127.0.0.1 or localhost, or start it with --host"
        return None


def _names_loopback(url: str) -> bool:
    try:
        return is_loopback(urlsplit(url).hostname or "")
    except ValueError:
        return False


def _names_file_by_url(body: bytes) -> bool:
    """Whether an event names a file by URL, which Gradio would download."""
    paths: list[object] = []
    try:
        json.loads(body, object_hook=lambda item: paths.append(item.get("path")))
    except (ValueError, RecursionError):
        return True
    return any("://" in str(path) for path in paths)
