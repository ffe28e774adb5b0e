"""Reads text files as people save them."""

import codecs
import io
import re
from collections.abc import Iterator
from pathlib import Path

from tritonpipe.errors import InvalidInput, blame

_NOT_TEXT = "this is not UTF-8 text; save the file as UTF-8"


def read_text(path: Path) -> str:
    """The file's text, with no byte order mark and with `\\n` line ends."""
    with blame(str(path)):
        try:
            return decode_text(path.read_bytes())
        except OSError as error:
            raise InvalidInput(error.strerror) from error


def read_lines(stream: io.BufferedReader) -> Iterator[str]:
    """Each line as soon as it arrives, with its own line end. The stream is closed at its end."""
    with io.TextIOWrapper(stream, *stream_codec(stream.peek(2)), newline="") as lines:
        if "\0" in (first := lines.readline()):
            raise InvalidInput(_NOT_TEXT)
        yield first
        yield from lines


def is_utf16(start: bytes) -> bool:
    return start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))


def stream_codec(start: bytes) -> tuple[str, str]:
    """The encoding and the error handler for a stream, in which bad bytes spoil only their line."""
    return ("utf-16", "replace") if is_utf16(start) else ("utf-8-sig", "surrogateescape")


def decode_text(data: bytes) -> str:
    """Decode UTF-8, or UTF-16 with a byte order mark. Other encodings would be guesses."""
    try:
        text = data.decode("utf-16" if is_utf16(data) else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InvalidInput(f"line {line} is not valid UTF-8; save the file as UTF-8") from error
    if "\0" in text:
        raise InvalidInput(_NOT_TEXT)
    return re.sub(r"\r\n?", "\n", text)
