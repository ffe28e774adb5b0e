"""For the tests of the REST API."""

import http.client
import json
import socket
import time
from contextlib import contextmanager
from itertools import product
from urllib.parse import urlsplit

KEY = "the-tests-key"
TEXTS = [" ".join(words) for words in product(["good", "bad", "film"], repeat=3)][:11]


def rest_url(server):
    return server.wait_for(r"The REST API is at (http://[\d.:]+)")[1]


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@contextmanager
def begun(url, path, *headers):
    """A connection on which a POST's headers have been sent, and none of its body."""
    parts = urlsplit(url)
    with socket.create_connection((parts.hostname, parts.port), 60) as connection:
        lines = [f"POST {path} HTTP/1.1", f"Host: {parts.netloc}", *headers, "", ""]
        connection.sendall("\r\n".join(lines).encode())
        yield connection


def reply_on(connection):
    """The status and the JSON."""
    with http.client.HTTPResponse(connection) as reply:
        reply.begin()
        return reply.status, json.loads(reply.read())
