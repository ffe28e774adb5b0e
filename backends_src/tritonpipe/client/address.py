"""What a server's URL says, and whether its port speaks the protocol that the URL names."""

import re
import socket
from dataclasses import dataclass
from typing import Self
from urllib.parse import unquote, urlsplit

from tritonpipe.errors import InvalidInput

_PROBE = b"GET /v2/health/live HTTP/1.1\r\nHost: %b\r\nConnection: close\r\n\r\n"
_PROBE_SECONDS = 1
# A gRPC server opens with an HTTP/2 SETTINGS frame. Only 200 shows plain HTTP, because a server
# that wants TLS may refuse the probe in plain HTTP too.
_GREETINGS = {
    "grpc": (rb"(?s)\x00..\x04\x00{5}", "gRPC"),
    "http": (rb"HTTP/1\.\d 200", "plain HTTP"),
}


@dataclass(frozen=True)
class Address:
    url: str
    scheme: str
    host_and_port: str
    pipeline: str | None
    """The NAME of `grpc://HOST:PORT/NAME`. An HTTP URL's path is a gateway's prefix."""

    @classmethod
    def parse(cls, url: str) -> Self:
        url = url if "://" in url else f"http://{url}"
        parts = urlsplit(url)
        name = unquote(parts.path.strip("/")) if parts.scheme == "grpc" else ""
        if not parts.netloc or parts.scheme not in ("http", "https", "grpc") or "/" in name:
            raise InvalidInput(
                f"expected http://HOST:PORT, grpc://HOST:PORT or grpc://HOST:PORT/NAME, got {url}"
            )
        return cls(url, parts.scheme, parts.netloc, name or None)

    def wrong_scheme(self) -> str | None:
        """What to tell the user, if the port answers in another protocol than the URL's."""
        greeting = self._greeting()
        for scheme, (pattern, protocol) in _GREETINGS.items():
            if scheme != self.scheme and re.match(pattern, greeting):
                return f"that port speaks {protocol}; use {scheme}://{self.host_and_port}"
        return None

    def _greeting(self) -> bytes:
        parts = urlsplit(self.url)
        try:
            if not (parts.hostname and parts.port):
                return b""
            with socket.create_connection((parts.hostname, parts.port), _PROBE_SECONDS) as probe:
                probe.sendall(_PROBE % parts.netloc.rpartition("@")[2].encode())
                return probe.recv(64)
        except (OSError, ValueError):
            return b""
