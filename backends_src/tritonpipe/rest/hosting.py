"""Serves the REST API from a thread."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn

from tritonpipe.rest import RestOptions
from tritonpipe.rest.app import application
from tritonpipe.rest.gateway import Gateway
from tritonpipe.web_server import listen, running

_NAME = "the REST API"
_GRACE_SECONDS = 30
# Longer than clients and load balancers keep an idle connection, so that they close it first.
_KEEP_ALIVE_SECONDS = 75


@contextmanager
def serve_rest(url: str, host: str, port: int, options: RestOptions) -> Iterator[str]:
    """Serve in front of the Triton at `url`, and yield our own URL. Port 0 takes any free one.

    On exit, open requests finish, unless that wait is interrupted.
    """
    with listen(_NAME, host, port) as listener:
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
        server = uvicorn.Server(config)
        with running(_NAME, server, listener, stop_seconds=_GRACE_SECONDS + 1) as own_url:
            try:
                yield own_url
            finally:
                if server.server_state.tasks:
                    options.show("Finishing the open REST requests; Ctrl-C again skips the wait.")


async def _check_key(url: str, options: RestOptions) -> None:
    gateway = Gateway(url, options.api_key)
    try:
        await gateway.check_key()
    finally:
        await gateway.close()
