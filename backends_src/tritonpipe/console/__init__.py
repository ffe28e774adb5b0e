"""A web page to try the models of a KServe v2 server, and to watch it."""

from collections.abc import Iterator
from contextlib import contextmanager

from tritonpipe.console.target import HomeServer, Target, is_loopback
from tritonpipe.errors import needs_extra

__all__ = ["open_console"]

DEFAULT_HOST = "127.0.0.1"
DEFAULT_PORT = 7860


@contextmanager
def open_console(
    url: str,
    metrics_url: str,
    *,
    host: str = DEFAULT_HOST,
    port: int = DEFAULT_PORT,
    api_key: str | None = None,
) -> Iterator[str]:
    """Serve the page from a thread, and yield its URL. Port 0 picks any free port."""
    home = HomeServer(Target.at(url, metrics_url, api_key), locked=not is_loopback(host))
    with needs_extra("console"):
        from tritonpipe.console.hosting import hosted
    with hosted(home, host, port) as page:
        yield page
