"""Parses a video's path or URI, and checks the path of its annotated copy."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from tritonpipe.errors import InvalidInput

_NETWORK = ("http", "https", "rtsp", "rtsps")
_MP4 = (".mp4", ".m4v", ".mov")


@dataclass(frozen=True)
class Location:
    name: str
    """The name for messages: as it was given, without any password."""
    address: str
    """The address to give FFmpeg."""
    path: Path | None = None


def locate(source: str | os.PathLike[str]) -> Location:
    given = os.fspath(source)
    if not (uri := re.fullmatch(r"([A-Za-z][\w+.-]+)://(.*)", given, re.DOTALL)):
        return _file(given, Path(given))
    scheme, rest = uri[1].lower(), uri[2]
    if scheme == "file":
        return _file(given, Path(unquote(re.sub(r"^localhost/", "/", rest))))
    name = f"{scheme}://{re.sub(r'^[^/]*@', '', rest)}"
    if scheme not in _NETWORK:
        raise InvalidInput(f"{name}: expected a file, or a file://, http:// or rtsp:// URI")
    return Location(name, f"{scheme}://{rest}")


def file_address(path: Path) -> str:
    """Adds `file:`, or FFmpeg would read the part of a name before a colon as a protocol."""
    return f"file:{path}"


def _file(name: str, path: Path) -> Location:
    return Location(name, file_address(path), path)


def check_target(out: Path, source: Location) -> None:
    """Refuse an output that can't be written, or must not be. Nothing is touched."""
    # Resolve folders that don't exist yet too: `new/../source.mp4` is the source.
    real = Path(os.path.realpath(out))
    if source.path and source.path.exists() and real.exists() and real.samefile(source.path):
        raise InvalidInput(f"{out} is the source itself; choose another name for the output")
    if (real.exists() and not real.is_file()) or out.suffix.lower() not in _MP4:
        raise InvalidInput(f"{out}: the output is an MP4 file, so expected a name like out.mp4")
    nearest = next(path for path in (real, *real.parents) if path.exists())
    if not os.access(nearest, os.W_OK) or (nearest != real and not nearest.is_dir()):
        raise InvalidInput(f"can't write {out}: {nearest} is read-only, or is not a folder")
