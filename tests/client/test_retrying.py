"""Against a scripted HTTP server; tests/server has the real one."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.support.server import tritonpipe
from tritonpipe import Client, InvalidInput, ServerError, Unavailable
from tritonpipe.server.addresses import ANY_FREE_PORTS

HANG_UP = None
DEAD_STAGE = (500, "Failed to process the request(s), message: Stub process 'a_0' is not healthy.")


@contextmanager
def scripted(*replies):
    """Gives its URL, and the time of each call. The last reply is repeated."""
    calls = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            reply = replies[min(len(calls), len(replies) - 1)]
            calls.append(time.monotonic())
            if reply is not HANG_UP:
                self.send_response_only(reply[0])
                self.end_headers()
                self.wfile.write(
                    json.dumps({"error" if reply[0] > 200 else "name": reply[1]}).encode()
                )

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", calls
        finally:
            server.shutdown()


def test_a_busy_server_a_lost_connection_and_a_dead_stage_are_tried_again():
    script = [(503, "full"), HANG_UP, (502, "proxy"), DEAD_STAGE, (200, "a")]
    with scripted(*script) as (url, calls), Client(url) as client:
        assert client.metadata("a") == {"name": "a"}
    assert len(calls) == 5
    assert calls[4] - calls[3] >= 0.2  # The fourth pause; the first was at most 0.05.


@pytest.mark.parametrize(
    ("reply", "options", "error"),
    [
        ((400, "bad"), {}, InvalidInput),
        ((500, "broken"), {}, ServerError),
        ((403, "restricted"), {}, ServerError),
        ((503, "full"), {"retry_for": 0}, Unavailable),
    ],
)
def test_what_is_not_tried_again(reply, options, error):
    with scripted(reply) as (url, calls), Client(url, **options) as client, pytest.raises(error):
        client.metadata("a")
    assert len(calls) == 1


@pytest.mark.parametrize("options", [{"retry_for": 1}, {"timeout": 1}])
def test_the_deadline_ends_the_tries(options):
    with scripted((503, "full")) as (url, calls), Client(url, **options) as client:
        with pytest.raises(Unavailable, match="full"):
            client.metadata("a")
        assert 2 <= len(calls) <= 8


def test_closing_the_client_ends_the_tries():
    with scripted((503, "full")) as (url, calls), ThreadPoolExecutor(1) as pool:
        with Client(url, retry_for=600) as client:
            call = pool.submit(client.metadata, "a")
            while not calls:
                time.sleep(0.01)
        assert isinstance(call.exception(timeout=60), Unavailable)


@pytest.mark.parametrize("scheme", ["http", "grpc"])
def test_a_command_gives_up_on_a_server_that_never_answered(scheme):
    url = f"{scheme}://127.0.0.1:{ANY_FREE_PORTS.reserved().http}"
    start = time.monotonic()
    done = tritonpipe("classify", "Good", "--url", url)
    assert (done.returncode, f"no answer from {url}" in done.stderr) == (1, True)
    assert time.monotonic() - start < 30  # The wait for a server that has answered before.
