"""Both HTTP transports, against a scripted server."""

import asyncio
import json
import socket
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from tritonpipe import AsyncClient, Client, InvalidInput, Unavailable

LARGE = {"X": np.zeros(2**25, np.uint8)}


class Scripted(BaseHTTPRequestHandler):
    """The model's name says what happens."""

    protocol_version = "HTTP/1.1"

    def do_GET(self):
        if "stall" in self.path:
            self.server.released.wait(30)
        if "health" in self.path:
            # No body, as from Triton: tritonclient leaves one unread, and its connection busy.
            self.reply(200, "")
        elif "proxy" in self.path:
            self.reply(502, "<html>Bad Gateway</html>")
        else:
            self.reply(200, json.dumps({"path": self.path, "port": self.client_address[1]}))

    def do_POST(self):
        if "refuse" in self.path:
            self.reply(413, '{"error": "too large"}')
            self.connection.shutdown(socket.SHUT_WR)
            self.close_connection = True
        else:
            time.sleep(1.5)
            self.rfile.read(int(self.headers["Content-Length"]))
            self.reply(200, '{"outputs": []}')

    def reply(self, status, text):
        self.send_response_only(status)
        self.send_header("Content-Length", len(text))
        with suppress(OSError):
            self.end_headers()
            self.wfile.write(text.encode())


@pytest.fixture
def scripted():
    with ThreadingHTTPServer(("127.0.0.1", 0), Scripted) as server:
        server.url, server.released = f"http://127.0.0.1:{server.server_port}", threading.Event()
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.released.set()
        server.shutdown()


@pytest.fixture(params=[Client, AsyncClient])
def connect(request):
    """Gives a function that calls a method of either client by its name, and waits."""
    clients = []

    def done(result):
        return runner.run(result) if asyncio.iscoroutine(result) else result

    def to(url, **options):
        clients.append(client := request.param(url, retry_for=0, **options))
        return lambda method, *arguments: done(getattr(client, method)(*arguments))

    with asyncio.Runner() as runner:
        yield to
        for client in clients:
            done(client.close())


def test_a_connection_is_kept_until_the_client_closes(scripted, connect):
    call = connect(scripted.url)
    [port] = {call("metadata", "a")["port"] for _ in range(5)}
    call("close")
    assert call("metadata", "a")["port"] != port


def test_a_refusal_is_heard_though_the_body_was_never_read(scripted):
    with Client(scripted.url) as client, pytest.raises(InvalidInput, match="too large"):
        client.infer("refuse", LARGE)


def test_sending_may_take_longer_than_connecting_may(scripted, connect, monkeypatch):
    monkeypatch.setattr("tritonpipe.client.http.CONNECT_SECONDS", 1)
    assert connect(scripted.url)("infer", "slow", LARGE) == {}


def test_a_late_reply_is_not_taken_for_the_next(scripted, connect):
    call = connect(scripted.url, timeout=3)
    with pytest.raises(Unavailable, match="timed out"):
        call("metadata", "stall")
    scripted.released.set()
    assert call("metadata", "next")["path"] == "/v2/models/next"


def test_a_proxys_page_is_not_quoted(scripted, connect):
    with pytest.raises(Unavailable, match=r"answered 502( Bad Gateway)?$"):
        connect(scripted.url)("metadata", "proxy")


def test_the_urls_own_path_comes_first(scripted, connect):
    reply = connect(f"{scripted.url}/é b%20c")("metadata", "a")
    assert reply["path"] == "/%C3%A9%20b%20c/v2/models/a"


@pytest.mark.parametrize("url", ["http://127.0.0.1:port", "http://127.0.0.1:99999", "http://:1"])
def test_an_address_that_cannot_be_is_named(url, connect):
    with pytest.raises(Unavailable, match=f"no answer from {url}"):
        connect(url)("metadata", "a")
