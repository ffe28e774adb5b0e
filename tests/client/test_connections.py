import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tritonpipe.client.connections import Connections
from tritonpipe.client.transport import Unreachable


class Echo(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        refused = self.path == "/refuse"
        body = b"" if refused else self.rfile.read(int(self.headers["Content-Length"]))
        if self.path == "/stall":
            self.server.released.wait(30)
        self.send_response_only(413 if refused else 200, self.path)
        self.send_header("Content-Length", len(body))
        self.send_header("Port", self.client_address[1])
        with suppress(OSError):
            self.end_headers()
            self.wfile.write(body)
        if self.path in ("/leave", "/refuse"):
            self.connection.shutdown(socket.SHUT_WR)
            self.close_connection = True
            self.server.left.set()


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Echo) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.left, server.released = threading.Event(), threading.Event()
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.released.set()
        server.shutdown()


@pytest.fixture
def connections(server):
    with closing(Connections(server.url, timeout=30)) as connections:
        yield connections


def test_threads_get_their_own_replies_over_a_few_connections(connections):
    bodies = [b"%d" % number for number in range(60)]
    with ThreadPoolExecutor(4) as pool:
        replies = list(pool.map(lambda body: connections.exchange("/", body, {}), bodies))
    assert [reply.data for reply in replies] == bodies
    assert len({reply.headers["Port"] for reply in replies}) <= 4


def test_a_connection_that_the_server_has_left_is_not_used_again(server, connections):
    connections.exchange("/leave", b"a", {})
    assert server.left.wait(30)
    assert connections.exchange("/", b"b", {}).data == b"b"


def test_a_refusal_is_heard_though_the_body_was_never_read(connections):
    assert connections.exchange("/refuse", bytes(2**25), {}).status == 413


def test_a_late_reply_is_not_taken_for_the_next(server):
    with closing(Connections(server.url, timeout=1)) as connections:
        with pytest.raises(Unreachable, match="timed out"):
            connections.exchange("/stall", b"late", {})
        server.released.set()
        assert connections.exchange("/", b"next", {}).data == b"next"


def test_the_urls_own_path_comes_first(server):
    with closing(Connections(f"{server.url}/é b%20c", timeout=30)) as connections:
        assert connections.exchange("/v2", b"a", {}).reason == "/%C3%A9%20b%20c/v2"


@pytest.mark.parametrize("url", ["http://127.0.0.1:port", "http://127.0.0.1:99999", "http://:1"])
def test_an_address_that_cannot_be_is_named(url):
    with pytest.raises(Unreachable, match=f"no answer from {url}"):
        Connections(url, timeout=1).exchange("/", None, {})
