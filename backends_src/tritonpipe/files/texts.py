"""Reads texts from files: one per line, or a table in CSV, TSV or JSON Lines."""

import csv
import io
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from tritonpipe.contract.values import quoted
from tritonpipe.errors import InvalidInput, blame
from tritonpipe.textfile import read_text, stream_codec

_JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
_TABLE_SUFFIXES = (".csv", ".tsv", *_JSON_SUFFIXES)
_JSON_START = re.compile(r'\s*(\{|\[\s*[\[{"])')

_TEXT_NAMES = ("text", "sentence", "sentence1", "review", "content", "query", "premise")
_PAIR_NAMES = ("text_pair", "sentence2", "passage", "hypothesis")
_LABEL_NAMES = ("label", "labels", "class", "target", "sentiment")

Record = tuple[int, dict[str, object]]
"""A line number, and that line's values by column."""


@dataclass(frozen=True)
class Example:
    line: int
    text: str
    pair: str = ""
    label: str | None = None


@dataclass(frozen=True)
class Columns:
    """The user's column names, which override the default ones."""

    text: str | None = None
    label: str | None = None


def read_lines(stream: io.BufferedReader) -> Iterator[Example]:
    """Each line that is not blank, as soon as it arrives. Bad UTF-8 spoils only its own line."""
    with io.TextIOWrapper(stream, *stream_codec(stream.peek(2))) as lines:
        for number, line in enumerate(lines, 1):
            if line.strip():
                yield Example(number, line.rstrip("\n"))


def read_texts(path: Path, columns: Columns) -> list[Example]:
    """Read a table if the file's suffix says it is one, or else one text per line."""
    if path.suffix.lower() in _TABLE_SUFFIXES:
        return read_table(path, columns, labelled=False)
    return list(read_lines(path.open("rb")))


def read_table(path: Path, columns: Columns, *, labelled: bool) -> list[Example]:
    content = read_text(path)
    text_names = (_key(columns.text),) if columns.text else _TEXT_NAMES
    label_names = (_key(columns.label),) if columns.label else _LABEL_NAMES
    with blame(str(path)):
        examples = []
        for line, record in _records(content, path.suffix.lower(), text_names):
            with blame(f"line {line}"):
                text, pair = _text(record, text_names), _text(record, _PAIR_NAMES)
            label = _value(record, label_names)
            if text is None or (labelled and not (label and label.strip())):
                kind, names = ("text", text_names) if text is None else ("label", label_names)
                raise InvalidInput(f"line {line} has no {kind}; {_advice(kind, names)}")
            examples.append(Example(line, text, pair or "", label))
        if not examples:
            raise InvalidInput("there are no texts in it")
        return examples


def _advice(kind: str, names: Sequence[str]) -> str:
    return f"expected a column named {' or '.join(names)}, or name one with --{kind}-column"


def _key(name: str) -> str:
    return "_".join(name.lower().split())


def _value(record: dict[str, object], names: Sequence[str]) -> str | None:
    return next((str(record[name]) for name in names if record.get(name) is not None), None)


def _text(record: dict[str, object], names: Sequence[str]) -> str | None:
    name = next((name for name in names if record.get(name) is not None), None)
    if name and isinstance(record[name], list | dict):
        raise InvalidInput(f"expected one text in {quoted(name)}, got {quoted(record[name])}")
    return _value(record, names)


def _records(content: str, suffix: str, text_names: Sequence[str]) -> Iterator[Record]:
    """Parse as JSON Lines or a table, judging by the content, or failing that by the suffix."""
    lines = content.split("\n")
    if not _JSON_START.match(content):
        if header := _find_header(lines, text_names):
            return _rows(lines, *header)
        if suffix not in _JSON_SUFFIXES:
            raise InvalidInput(f"it has no header line; {_advice('text', text_names)}")
    return _json_lines(lines)


def _json_lines(lines: list[str]) -> Iterator[Record]:
    for number, line in enumerate(lines, 1):
        try:
            if line.strip():
                yield number, {_key(name): value for name, value in json.loads(line).items()}
        except (ValueError, AttributeError, RecursionError):
            is_array = line.lstrip().startswith("[")
            raise InvalidInput(
                f"line {number} is not a JSON object{' but an array' if is_array else ''}; "
                'expected JSON Lines, with one object such as {"text": "Good."} on each line'
            ) from None


def _rows(lines: list[str], start: int, delimiter: str, header: list[str]) -> Iterator[Record]:
    for number, cells in _cells(lines[start + 1 :], delimiter, len(header)):
        if any(cell.strip() for cell in cells[len(header) :]):
            raise InvalidInput(
                f"line {start + 1 + number} has {len(cells)} values for {len(header)} columns; "
                f"put quotes round a text that holds {delimiter!r}"
            )
        if any(cell.strip() for cell in cells) and list(map(_key, cells)) != header:
            yield start + 1 + number, dict(zip(header, cells, strict=False))


def _find_header(lines: list[str], text_names: Sequence[str]) -> tuple[int, str, list[str]] | None:
    """The first line that names a text column; a title or `sep=;` may stand above it."""
    for start, line in enumerate(lines[:50]):
        splits = {mark: next(csv.reader([line[:10000]], delimiter=mark), []) for mark in "\t,;|"}
        delimiter = max(splits, key=lambda mark: len(splits[mark]))
        header = [_key(name.strip().strip('"')) for name in splits[delimiter]]
        if any(name in text_names for name in header):
            return start, delimiter, header
    return None


def _cells(lines: list[str], delimiter: str, width: int) -> list[tuple[int, list[str]]]:
    csv.field_size_limit(2**31 - 1)
    reader = csv.reader((line + "\n" for line in lines), delimiter=delimiter, strict=True)
    plain = [(number, line.split(delimiter)) for number, line in enumerate(lines, 1)]
    # Spreadsheets quote cells in a TSV too, but in data sets a quote is just a character.
    may_be_plain = delimiter == "\t" and all(
        len(cells) == width for _, cells in plain if any(cells)
    )
    try:
        parsed = [(reader.line_num, cells) for cells in reader]
    except csv.Error as error:
        if delimiter == "\t":
            return plain
        raise InvalidInput(f"a quote is not closed, {reader.line_num} lines in: {error}") from None
    return plain if may_be_plain and len(parsed) < len(plain) else parsed
