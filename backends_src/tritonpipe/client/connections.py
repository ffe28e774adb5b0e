"""Connections to one HTTP server, kept open and shared between threads.

They are the standard library's, since urllib3's layers over those add a third to the client's time
for a small request.
"""

from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.message import Message
from http.client import BadStatusLine, HTTPConnection, HTTPException, HTTPSConnection
from ssl import SSLEOFError
from urllib.parse import quote, urlsplit

from urllib3.util import wait_for_read

from tritonpipe.client.transport import CONNECT_SECONDS, Unreachable
from tritonpipe.errors import gist

_MOST_IDLE = 256


@dataclass(frozen=True)
class Reply:
    status: int
    reason: str
    headers: Message
    data: bytes


class Connections:
    def __init__(self, url: str, timeout: float) -> None:
        self._url, self._parts, self._timeout = url, urlsplit(url), timeout
        self._prefix = quote(self._parts.path, safe="/%:@!$&'()*+,;=")
        self._idle: deque[HTTPConnection] = deque()

    def exchange(self, path: str, body: bytes | None, headers: Mapping[str, str]) -> Reply:
        """A POST if there is a body, or else a GET."""
        connection = None
        try:
            connection = self._reused() or self._opened()
            # A server may refuse a request, and say why, before it has read all of it.
            with suppress(BrokenPipeError, ConnectionResetError, SSLEOFError):
                connection.request("POST" if body else "GET", self._prefix + path, body, headers)
            response = connection.getresponse()
            reply = Reply(response.status, response.reason, response.headers, response.read())
            if connection.sock and len(self._idle) < _MOST_IDLE:
                self._idle.append(connection)
                connection = None
            return reply
        except (OSError, HTTPException, ValueError) as error:
            # The text of a BadStatusLine is whatever bytes came, which may be binary.
            cause = "it does not speak HTTP" if type(error) is BadStatusLine else gist(error)
            raise Unreachable(f"no answer from {self._url}: {cause}") from error
        finally:
            if connection:
                connection.close()

    def close(self) -> None:
        with suppress(IndexError):
            while True:
                self._idle.pop().close()

    def _reused(self) -> HTTPConnection | None:
        with suppress(IndexError):
            while _hung_up(connection := self._idle.pop()):
                connection.close()
            return connection
        return None

    def _opened(self) -> HTTPConnection:
        kind = HTTPSConnection if self._parts.scheme == "https" else HTTPConnection
        host, port = self._parts.hostname or "", self._parts.port or kind.default_port
        connection = kind(host, port, timeout=min(self._timeout, CONNECT_SECONDS))
        connection.connect()
        connection.sock.settimeout(self._timeout)
        return connection


def _hung_up(connection: HTTPConnection) -> bool:
    """Between requests, all that a server can have to say is that it is leaving."""
    return wait_for_read(connection.sock, timeout=0)
