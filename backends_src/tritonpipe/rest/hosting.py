"""Serves the REST API from a thread."""

import asyncio
import errno
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn

from tritonpipe.errors import ServerError
from tritonpipe.rest import RestOptions
from tritonpipe.rest.app import application
from tritonpipe.rest.gateway import Gateway

_GRACE_SECONDS = 30
# Longer than clients and load balancers keep an idle connection, so that they close it first.
_KEEP_ALIVE_SECONDS = 75
_WILDCARDS = {"0.0.0.0": "127.0.0.1", "::": "::1"}


@contextmanager
def serve_rest(url: str, host: str, port: int, options: RestOptions) -> Iterator[str]:
    """Serve in front of the Triton at `url`, and yield our own URL. Port 0 takes any free one.

    On exit, open requests finish, unless that wait is interrupted.
    """
    with _listen(host.strip("[]"), port) as listener:
        asyncio.run(_check_key(url, options))
        config = uvicorn.Config(
            application(url, options),
            log_config=None,
            log_level="critical",
            ws="none",
            server_header=False,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=_GRACE_SECONDS,
        )
        server, own_url = uvicorn.Server(config), _url(listener)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            while not server.started:
                thread.join(0.02)
                if not thread.is_alive():
                    raise ServerError("the REST API failed to start")
            yield own_url
        finally:
            server.should_exit = True
            if server.server_state.tasks:
                options.show("Finishing the open REST requests; Ctrl-C again skips the wait.")
            thread.join()


async def _check_key(url: str, options: RestOptions) -> None:
    gateway = Gateway(url, options.api_key)
    try:
        await gateway.check_key()
    finally:
        await gateway.close()


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise ServerError(
                f"the REST API's port {port} on {host} is already in use; "
                "stop what is using it, or choose another"
            ) from None
        raise ServerError(f"can't listen on {host}:{port}: {error.strerror}") from None
    # Connections inherit this. Without it, a small reply waits 40 ms behind its own headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _url(listener: socket.socket) -> str:
    bound, port = listener.getsockname()[:2]
    host = _WILDCARDS.get(bound, bound)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
