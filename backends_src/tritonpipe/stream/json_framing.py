"""Splits incoming text into JSON documents, so that a malformed one affects no other."""

import json
import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from tritonpipe.errors import InvalidInput

MAX_BYTES = 2**20
_BLANK = " \t\n\ufeff"  # Files that were joined have a byte order mark in the middle.
_DELIMITERS = re.compile(r'([{}"\\\n])')


@dataclass(frozen=True)
class Document:
    line: int
    text: str
    """For a document over the limit, only enough text to show that it is too long."""

    def fields(self) -> dict[str, Any]:
        try:
            if len(self.text) > MAX_BYTES or len(self.text.encode()) > MAX_BYTES:
                raise InvalidInput(f"too long; the limit is {MAX_BYTES} bytes")
            fields = json.loads(self.text, parse_constant=_finite, parse_float=_finite)
        except UnicodeEncodeError:
            raise InvalidInput("not valid UTF-8") from None
        except json.JSONDecodeError as error:
            raise InvalidInput(f"not valid JSON: {error.msg} (character {error.pos + 1})") from None
        except (ValueError, RecursionError):
            raise InvalidInput("not valid JSON: a number or a nesting is out of range") from None
        if not isinstance(fields, dict):
            raise InvalidInput("expected a JSON object")
        return fields


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(text)
    return number


class _DocumentBuffer:
    """The document being read, and those finished since they were last taken."""

    def __init__(self) -> None:
        self.line = self._start = 1
        self.text = ""
        self._done: list[Document] = []

    def add(self, text: str) -> None:
        if not self.text:
            self._start, self.text = self.line, text.lstrip(_BLANK)
        elif len(self.text) <= MAX_BYTES:
            self.text += text

    def finish(self) -> None:
        if self.text:
            self._done.append(Document(self._start, self.text))
        self.text = ""

    def take(self) -> list[Document]:
        done, self._done = self._done, []
        return done


def by_line(pieces: Iterable[str]) -> Iterator[list[Document]]:
    """One document a line. Those that arrive together come out together."""
    buffer = _DocumentBuffer()
    for piece in pieces:
        *lines, rest = piece.split("\n")
        for line in lines:
            buffer.add(line)
            buffer.finish()
            buffer.line += 1
        buffer.add(rest)
        yield buffer.take()
    buffer.finish()
    yield buffer.take()


def by_brace(pieces: Iterable[str]) -> Iterator[list[Document]]:
    """Split a sequence of JSON objects, each on any number of lines.

    A broken one ends at a line break inside a string, or at the next `{` that can't be a value.
    """
    buffer, depth, quoted, escaped, previous = _DocumentBuffer(), 0, False, False, ""
    for piece in pieces:
        for part in filter(None, _DELIMITERS.split(piece)):
            if part == "{" and not quoted:
                if depth == 0 or previous != ":":
                    buffer.finish()
                    depth = 0
                depth += 1
            buffer.add(part)
            if part == "\n" and (quoted or depth == 0):
                buffer.finish()
                depth, quoted = 0, False
            elif part == '"' and not escaped:
                quoted = not quoted
            elif part == "}" and not quoted and depth:
                depth -= 1
                if depth == 0:
                    buffer.finish()
            escaped = quoted and part == "\\" and not escaped
            previous = part.rstrip(" \t")[-1:] or previous
            buffer.line += part == "\n"
        yield buffer.take()
    buffer.finish()
    yield buffer.take()
