"""The address of the server that the console talks to, and which servers it is allowed to."""

import ipaddress
import os
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self
from urllib.parse import SplitResult, quote, urlsplit

from tritonpipe.contract.access import API_KEY_HEADER, clean_key
from tritonpipe.contract.values import quoted
from tritonpipe.errors import InvalidInput

_IMPLIED_PORTS = {"http": 80, "https": 443}
_USUAL_METRICS_PORT = 8002


@dataclass(frozen=True)
class Target:
    url: str
    """Has a scheme and a port, and no trailing slash."""
    metrics_url: str
    api_key: str | None = field(default=None, repr=False)

    @classmethod
    def at(cls, url: str, metrics_url: str, api_key: str | None = None) -> Self:
        key = clean_key(api_key) if api_key else None
        parts, metrics = _split(url), _split(metrics_url)
        return cls(_join(parts, _port(parts)), _join(metrics, _port(metrics)), key)

    @property
    def address(self) -> str:
        """The URL as a user would type it, without the port."""
        return _join(urlsplit(self.url), None).removeprefix("http://")

    @property
    def http_port(self) -> int:
        return _port(urlsplit(self.url))

    @property
    def metrics_port(self) -> int:
        return _port(urlsplit(self.metrics_url))

    @property
    def authority_file(self) -> str | None:
        """The certificates that the console was told to trust, if the server speaks TLS."""
        named = os.environ.get("SSL_CERT_FILE") if self.url.startswith("https:") else None
        return str(Path(named).absolute()) if named else None

    @property
    def headers(self) -> dict[str, str]:
        return {API_KEY_HEADER: self.api_key} if self.api_key else {}


@dataclass(frozen=True)
class HomeServer:
    """The server that the console was started with."""

    target: Target
    locked: bool
    """Whether the page talks only to `target`.

    Set when other machines can open the page, so that it is no proxy into this machine's network.
    """

    def resolve(
        self, address: str, http_port: object, metrics_port: object, current: Target | None = None
    ) -> Target:
        """The server that the page's fields name. A port in the address wins over the field.

        If the HTTP port changes from `current`'s and the metrics port was left alone, it follows.
        """
        home = self.target
        parts = _split(address)
        url = _join(parts, parts.port or _port_number("HTTP", http_port))
        metrics = _port_number("metrics", metrics_port)
        if current and metrics == current.metrics_port and url != current.url:
            if url == home.url:
                return home
            if _port(urlsplit(url)) != current.http_port:
                metrics = _port(urlsplit(metrics_url_beside(url)))
        if (url, metrics) == (home.url, home.metrics_port):
            return home
        if self.locked:
            raise InvalidInput(f"this console is open to others, so it talks only to {home.url}")
        found = Target(url, metrics_url_beside(url, metrics))
        return replace(found, api_key=home.api_key) if url == home.url else found


def metrics_url_beside(url: str, port: int | None = None) -> str:
    """The metrics URL on `url`'s host. Its default port is HTTP's plus 2, as 8002 is to 8000."""
    parts = _split(url)
    own_port = parts.port not in _IMPLIED_PORTS.values() and parts.port
    usual = own_port + 2 if own_port and own_port < 65534 else _USUAL_METRICS_PORT
    return _join(parts._replace(path="/metrics"), port or usual)


def model_route(name: str, version: str) -> str:
    """A model's URL path. An empty version lets the server choose."""
    if not name:
        raise InvalidInput("choose a model")
    if {name, version} & {".", ".."}:
        raise InvalidInput('"." and ".." name no model and no version')
    route = f"/v2/models/{quote(name, safe='')}"
    return f"{route}/versions/{quote(version, safe='')}" if version else route


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _split(address: str) -> SplitResult:
    text = address.strip()
    if text.lower().startswith("grpc://"):
        raise InvalidInput("the console speaks HTTP; give the server's http://HOST:PORT")
    if "@" in text:
        raise InvalidInput("an address can't hold a user name or a password")
    try:
        parts = urlsplit(text if "://" in text else f"http://{text}")
        plain = re.fullmatch(r"[\w.:-]+", parts.hostname or "") and not parts.query
        if plain and parts.scheme in _IMPLIED_PORTS and parts.port != 0:
            return parts
    except ValueError:
        pass
    raise InvalidInput(f"expected HOST, HOST:PORT or http(s)://HOST:PORT, got {quoted(address)}")


def _port(parts: SplitResult) -> int:
    return parts.port or _IMPLIED_PORTS[parts.scheme]


def _port_number(name: str, value: object) -> int:
    text = str(value).strip()
    if not re.fullmatch(r"[0-9]{1,5}", text) or not 0 < int(text) < 65536:
        raise InvalidInput(f"the {name} port must be from 1 to 65535, got {quoted(value)}")
    return int(text)


def _join(parts: SplitResult, port: int | None) -> str:
    host = f"[{parts.hostname}]" if ":" in str(parts.hostname) else parts.hostname
    path = quote(parts.path.rstrip("/"), safe="/%")
    return f"{parts.scheme}://{host}{f':{port}' if port else ''}{path}"
