"""Serves the page from a thread.

`Blocks.launch` is not used: environment variables can make it open a public link, and it can't
take port 0.
"""

import errno
import os
import socket
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import gradio as gr
import uvicorn
from fastapi import FastAPI

from tritonpipe.console.fields import example_photos
from tritonpipe.console.host_guard import HostGuard
from tritonpipe.console.page import STYLE, THEME, build_page
from tritonpipe.console.snippets import FileStore
from tritonpipe.console.target import HomeServer
from tritonpipe.errors import ServerError

_MOST_UPLOAD_BYTES = 128 * 2**20
_WILDCARDS = {"0.0.0.0": "127.0.0.1", "::": "::1"}


@contextmanager
def hosted(home: HomeServer, host: str, port: int) -> Iterator[str]:
    # Otherwise Gradio summarises its last 10,000 events after each one, and the page polls often.
    os.environ.setdefault("GRADIO_ANALYTICS_CACHE_FREQUENCY", str(sys.maxsize))
    with (
        _listen(host.strip("[]"), port) as listener,
        tempfile.TemporaryDirectory(prefix="tritonpipe-console-") as folder,
    ):
        page = build_page(home, FileStore(Path(folder)))
        app = HostGuard(_application(page), loopback=not home.locked)
        # Leave the process's logging alone, and at shutdown cut an open tab's event stream short.
        config = uvicorn.Config(
            app, log_config=None, log_level="critical", ws="none", timeout_graceful_shutdown=1
        )
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        url = _url(listener)
        thread.start()
        try:
            while not server.started:
                thread.join(0.02)
                if not thread.is_alive():
                    raise ServerError("the console failed to start")
            yield url
        finally:
            server.should_exit = True
            thread.join(5)


def _application(page: gr.Blocks) -> FastAPI:
    app = FastAPI(openapi_url=None)
    gr.mount_gradio_app(
        app,
        page,
        "/",
        footer_links=[],
        run_history=False,
        allowed_paths=list(map(str, example_photos())),
        max_file_size=_MOST_UPLOAD_BYTES,
        show_error=False,
        ssr_mode=False,
        enable_monitoring=False,
        mcp_server=False,
        theme=THEME,
        css=STYLE,
    )
    return app


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise ServerError(
                f"the console's port {port} on {host} is already in use; "
                "stop what is using it, or choose another"
            ) from None
        raise ServerError(f"can't listen on {host}:{port}: {error.strerror}") from None


def _url(listener: socket.socket) -> str:
    bound, port = listener.getsockname()[:2]
    host = _WILDCARDS.get(bound, bound)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
