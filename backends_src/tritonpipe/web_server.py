"""Runs uvicorn on a thread, for the console and for the REST API."""

import errno
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn

from tritonpipe.errors import ServerError

_WILDCARDS = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def listen(name: str, host: str, port: int) -> socket.socket:
    """`name` says whose port it is, in an error. Port 0 takes any free one."""
    host = host.strip("[]")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise ServerError(
                f"{name}'s port {port} on {host} is already in use; "
                "stop what is using it, or choose another"
            ) from None
        raise ServerError(f"can't listen on {host}:{port}: {error.strerror}") from None
    # Connections inherit this. Without it, a small reply may wait 40 ms behind its own headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


@contextmanager
def running(
    name: str, server: uvicorn.Server, listener: socket.socket, stop_seconds: float
) -> Iterator[str]:
    """Yields the server's URL. On exit, waits up to `stop_seconds` for it to stop."""
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    url = _url(listener)
    thread.start()
    try:
        while not server.started:
            thread.join(0.02)
            if not thread.is_alive():
                raise ServerError(f"{name} failed to start")
        yield url
    finally:
        server.should_exit = True
        thread.join(stop_seconds)


def _url(listener: socket.socket) -> str:
    bound, port = listener.getsockname()[:2]
    host = _WILDCARDS.get(bound, bound)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
