"""Serves the page from a thread.

`Blocks.launch` is not used: environment variables can make it open a public link, and it can't
take port 0.
"""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import gradio as gr
import uvicorn
from fastapi import FastAPI

from tritonpipe.console.fields import example_photos
from tritonpipe.console.host_guard import HostGuard
from tritonpipe.console.page import HEAD, STYLE, THEME, build_page
from tritonpipe.console.target import HomeServer
from tritonpipe.web_server import listen, running

_MOST_UPLOAD_BYTES = 128 * 2**20


@contextmanager
def hosted(home: HomeServer, host: str, port: int) -> Iterator[str]:
    # Otherwise Gradio summarises its last 10,000 events after each one, and the page polls often.
    os.environ.setdefault("GRADIO_ANALYTICS_CACHE_FREQUENCY", str(sys.maxsize))
    with (
        listen("the console", host, port) as listener,
        tempfile.TemporaryDirectory(prefix="tritonpipe-console-") as folder,
    ):
        page = build_page(home, Path(folder))
        app = HostGuard(_application(page), loopback=not home.locked)
        # Leave the process's logging alone, and at shutdown cut an open tab's event stream short.
        config = uvicorn.Config(
            app, log_config=None, log_level="critical", ws="none", timeout_graceful_shutdown=1
        )
        with running("the console", uvicorn.Server(config), listener, stop_seconds=5) as url:
            yield url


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
        head=HEAD,
    )
    return app
