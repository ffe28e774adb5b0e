"""Parses protobuf text into a tree of fields with line numbers, which protobuf's parser drops."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from google.protobuf.text_format import Tokenizer

from tritonpipe.contract.values import quoted

_CLOSERS = {"{": "}", "<": ">"}
_STRING = re.compile(r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'""")
_ESCAPES = re.compile(r"""(?:[^\\]|\\[abfnrtv\\?'"0-7xuU])*""")
_MAX_DEPTH = 50


@dataclass(frozen=True)
class Node:
    name: str
    line: int
    value: "str | list[Node]"
    """A scalar as it was written, or a message's fields."""
    in_list: bool


class BadSyntax(Exception):
    def __init__(self, line: int, cause: str, fix: str) -> None:
        self.line, self.cause, self.fix = line, cause, fix


def parse_syntax_tree(data: bytes) -> list[Node]:
    if data.startswith((b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff")):
        raise BadSyntax(1, "Triton can't read a byte order mark", "save it as UTF-8 without one")
    return _TextFormatParser(data).fields("", 0, 0)


class _TextFormatParser:
    def __init__(self, data: bytes) -> None:
        self._line = 0
        self._tokens = Tokenizer(self._lines(data))

    def _lines(self, data: bytes) -> Iterator[str]:
        # As ASCII, like Triton: a no-break space is no space, and a comment may hold anything.
        for self._line, line in enumerate(data.split(b"\n"), 1):
            yield line.decode("ascii", "surrogateescape")

    def fields(self, closer: str, opened: int, depth: int) -> list[Node]:
        entries: list[Node] = []
        while not self._tokens.TryConsume(closer):
            if self._tokens.AtEnd() or depth > _MAX_DEPTH:
                raise BadSyntax(opened, "this block is never closed", f"add its {closer}")
            entries += self._field(closer, opened, depth)
            _ = self._tokens.TryConsume(",") or self._tokens.TryConsume(";")
        return entries

    def _field(self, closer: str, opened: int, depth: int) -> list[Node]:
        line, name = self._line, self._tokens.token
        if not re.fullmatch(r"[A-Za-z_]\w*", name):
            close = f"is the {closer} of line {opened} missing?" if closer else "remove it"
            raise self._unexpected("a field's name", close)
        self._tokens.NextToken()
        colon = self._tokens.TryConsume(":")
        if self._tokens.TryConsume("["):
            entries = list(self._list(name, line, depth))
        elif colon or self._tokens.token in _CLOSERS:
            entries = [Node(name, line, self._value(depth), in_list=False)]
        else:
            entries = [Node(name, line, "", in_list=False)]
        if not colon and any(isinstance(entry.value, str) for entry in entries):
            raise BadSyntax(line, f"no colon after {quoted(name)}", f"write `{name}: VALUE`")
        return entries

    def _list(self, name: str, opened: int, depth: int) -> Iterator[Node]:
        more = not self._tokens.TryConsume("]")
        while more:
            yield Node(name, self._line, self._value(depth), in_list=True)
            more, line = self._tokens.token == ",", self._line
            if not self._tokens.TryConsume("," if more else "]"):
                raise self._unexpected(f"a comma, or the ] of line {opened}", "add one before it")
            if more and self._tokens.token == "]":
                raise BadSyntax(line, "a list may not end in a comma", "remove it")

    def _value(self, depth: int) -> str | list[Node]:
        line, token = self._line, self._tokens.token
        if token in _CLOSERS:
            self._tokens.NextToken()
            return self.fields(_CLOSERS[token], line, depth + 1)
        if token.startswith(("'", '"')):
            return " ".join(self._strings())
        sign = "-" if self._tokens.TryConsume("-") else ""
        if not re.match(r"[\w.-]", token := self._tokens.token):
            raise self._unexpected("a value", "write a number, a name, or text in plain quotes")
        self._tokens.NextToken()
        return f"{sign}{token}"

    def _strings(self) -> Iterator[str]:
        while (token := self._tokens.token).startswith(("'", '"')):
            if not _STRING.fullmatch(token):
                raise BadSyntax(self._line, "this text has no closing quote", "add it on this line")
            if not _ESCAPES.fullmatch(token):
                raise BadSyntax(self._line, "this text has an unknown escape", r"write \ as \\")
            self._tokens.NextToken()
            yield token.encode("ascii", "surrogateescape").decode(errors="replace")

    def _unexpected(self, wanted: str, fix: str) -> BadSyntax:
        token = self._tokens.token
        found = quoted(token) if token else "the end of the file"
        if token == "/":
            fix = "a comment starts with #"
        elif not token[:1].isascii():
            found, fix = "a character that is not ASCII", "retype the spaces and quotes here"
        return BadSyntax(self._line, f"expected {wanted}, got {found}", fix)
