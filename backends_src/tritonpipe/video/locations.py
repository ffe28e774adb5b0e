"""Parses a video's path or URI."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from tritonpipe.errors import InvalidInput

_NETWORK = ("http", "https", "rtsp", "rtsps")
# The first form is `user:password@` with a slash in the password, which no port could be.
_USER_INFO = re.compile(r"^(?:[^/:@\[]*:(?!\d*/)[^@/]*/[^@]*@)?(?:[^/]*@)?")
_SECRET_PARAMETER = re.compile(
    r"([?&;/_][\w-]{0,32}?(?:pass(?:word|wd)?|pwd|pas|token|key|secret|auth|sig|signature)=)[^&]*",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Location:
    name: str
    """The name for messages: as it was given, without any password."""
    address: str
    """The address to give FFmpeg."""
    path: Path | None = None


def locate(source: str | os.PathLike[str]) -> Location:
    """Parse a source, and refuse a kind of URI that is not supported."""
    location = parse_location(source)
    if not location.path and location.address.partition(":")[0] not in _NETWORK:
        raise InvalidInput(
            f"{location.name}: expected a file, or a file://, http:// or rtsp:// URI"
        )
    return location


def parse_location(source: str | os.PathLike[str]) -> Location:
    given = os.fspath(source)
    if not (uri := re.fullmatch(r"([A-Za-z][\w+.-]+)://(.*)", given, re.DOTALL)):
        return _file(given, Path(given))
    scheme, rest = uri[1].lower(), uri[2]
    if scheme == "file":
        return _file(given, Path(unquote(re.sub(r"^localhost/", "/", rest))))
    # Many cameras take their password as a parameter.
    public = _SECRET_PARAMETER.sub(r"\1***", _USER_INFO.sub("", rest, count=1))
    return Location(f"{scheme}://{public}", f"{scheme}://{rest}")


def file_address(path: Path) -> str:
    """Adds `file:`, or FFmpeg would read the part of a name before a colon as a protocol."""
    return f"file:{path}"


def _file(name: str, path: Path) -> Location:
    return Location(name, file_address(path), path)
