"""Reads CSV, TSV and JSON Lines a row at a time, with each name and value as the file has it."""

import csv
import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import count, islice, tee, zip_longest
from typing import Self

from tritonpipe.contract.values import quoted
from tritonpipe.errors import InvalidInput

JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
TABLE_SUFFIXES = (".csv", ".tsv", *JSON_SUFFIXES)

_JSON_START = re.compile(r'\s*(\{|\[\s*[\[{"])')
_BAD_BYTES = re.compile(r"[\udc80-\udcff]")
_DELIMITERS = "\t,;|"
_HEADER_WITHIN = 50
"""Lines. A title or `sep=;` may stand above the header."""
_KEYS_WITHIN = 1000
"""Objects. JSON Lines in which none of these has a wanted key is refused as a whole."""
LONGEST_CELL = 2**24
"""Characters. It bounds how far a quote that is never closed is followed."""


@dataclass(frozen=True)
class Column:
    """A column to look for."""

    role: str
    """What it holds, such as "text". The flag that names it is --ROLE-column."""
    names: Sequence[str]
    """The likeliest first. Case is ignored, and a space counts as an underscore."""

    def named(self, name: str | None) -> Self:
        """With the user's name for it, if there is one, in place of the usual ones."""
        return replace(self, names=(name,)) if name else self

    def among(self, names: Collection[str]) -> str | None:
        """The one of a table's `names` that is this column."""
        for wanted in self.names:
            if wanted in names:
                return wanted
            if found := next((name for name in names if _key(name) == _key(wanted)), None):
                return found
        return None

    @property
    def advice(self) -> str:
        names = " or ".join(self.names)
        return f"expected a column named {names}, or name one with --{self.role}-column"


@dataclass(frozen=True)
class Row:
    line: int
    """Where it starts, from 1."""
    values: Mapping[str, object]
    """By column: the strings of a CSV or TSV, or any JSON values."""
    error: str | None = None
    """What is wrong with a malformed row. `values` then has what could be read."""

    def text(self, column: Column) -> str | None:
        """None if the row has no value there."""
        name = column.among([name for name, value in self.values.items() if value is not None])
        if name is None:
            return None
        if isinstance(value := self.values[name], list | dict):
            raise InvalidInput(f"expected one text in {quoted(name)}, got {quoted(value)}")
        return str(value)


@dataclass(frozen=True)
class Table:
    header: Mapping[str, str]
    """For each key of the rows' values, the name in the file, which may be empty or repeated.

    JSON Lines has no header, so there it is empty.
    """
    rows: Iterator[Row]


def parse_lines(lines: Iterable[str], name: str) -> Table:
    """A table of one column, with a row for each line that is not blank."""
    rows = (_row(number, {name: line.rstrip("\r\n")}) for number, line in _not_blank(lines))
    return Table({name: name}, rows)


def parse_table(
    lines: Iterable[str], wanted: Sequence[Column], suffix: str = "", headerless: Sequence[str] = ()
) -> Table:
    """JSON Lines or delimited text, judging by the content, or failing that by the file's suffix.

    `lines` keep their line ends. The header is the first line that names a `wanted` column. A
    table with no such line is refused, unless `headerless` gives the names of its columns.
    """
    csv.field_size_limit(LONGEST_CELL)
    lines, ahead = tee(lines)
    if (first := next((line for _, line in _not_blank(ahead)), None)) is None:
        raise InvalidInput("there are no texts in it")
    if _JSON_START.match(first):
        return _json_lines(lines, wanted, first)
    lines, ahead = tee(lines)
    if found := _find_header(ahead, wanted):
        above, delimiter, names = found
        if missing := next((column for column in wanted if not column.among(names)), None):
            raise InvalidInput(f"it has no {missing.role} column; {missing.advice}")
        return _delimited(lines, above, delimiter, names)
    if suffix in JSON_SUFFIXES:
        return _json_lines(lines, wanted, first)
    if not headerless:
        raise InvalidInput(
            f"it has no header line with a {wanted[0].role} column; {wanted[0].advice}. "
            f"Its first line is {quoted(first.strip())}"
        )
    widths = {mark: len(_next_record([first], mark).cells) for mark in _DELIMITERS}
    delimiter = min(widths, key=lambda mark: abs(widths[mark] - len(headerless)))
    return _delimited(lines, 0, delimiter, headerless)


def unused_name(name: str, taken: Collection[str]) -> str:
    """`name`, or else the first of `name_2`, `name_3`… that is not taken."""
    numbered = (f"{name}_{number}" if number > 1 else name for number in count(1))
    return next(candidate for candidate in numbered if candidate not in taken)


@lru_cache(maxsize=1024)
def _key(name: str) -> str:
    return "_".join(name.strip('\ufeff" ').lower().split())


def _not_blank(lines: Iterable[str]) -> Iterator[tuple[int, str]]:
    return ((number, line) for number, line in enumerate(lines, 1) if line.strip())


def _row(line: int, values: dict[str, str], error: str | None = None) -> Row:
    if any(map(_BAD_BYTES.search, values.values())):
        values = {name: _BAD_BYTES.sub("\ufffd", value) for name, value in values.items()}
        error = "invalid UTF-8; save the file as UTF-8"
    return Row(line, values, error)


def _json_lines(lines: Iterable[str], wanted: Sequence[Column], first_line: str) -> Table:
    rows: Iterator[Row] = (_json_row(number, line) for number, line in _not_blank(lines))
    for column in wanted:
        rows, ahead = tee(rows)
        start = next(ahead)
        if first_line.lstrip().startswith("[") or not (
            column.among(start.values)
            or any(column.among(row.values) for row in islice(ahead, _KEYS_WITHIN))
        ):
            problem = f"is {start.error}" if start.error else f"has no {column.role}"
            advice = "" if start.error else f"; {column.advice}"
            raise InvalidInput(f"line {start.line} {problem}{advice}")
    return Table({}, rows)


def _json_row(number: int, line: str) -> Row:
    bad_bytes = _row(number, {"": line}).error
    line = _BAD_BYTES.sub("\ufffd", line).strip().removeprefix("\ufeff")
    try:
        return Row(number, dict(json.loads(line).items()), bad_bytes)
    except (ValueError, AttributeError, RecursionError):
        problem = (
            f"not a JSON object{' but an array' if line.startswith('[') else ''}; expected JSON "
            f'Lines, with one object such as {{"text": "Good."}} on each line, got {quoted(line)}'
        )
        return Row(number, {}, problem)


@dataclass(frozen=True)
class _Record:
    cells: list[str]
    line_count: int
    bad_quotes: bool = False


def _next_record(lines: Iterable[str], delimiter: str, padded: bool = False) -> _Record:
    """A line whose quotes are wrong is split at each delimiter, so that it spoils no other line."""
    lines, again = tee(lines)
    reader = csv.reader(lines, delimiter=delimiter, strict=True, skipinitialspace=padded)
    try:
        cells, bad_quotes = next(reader, []), False
    except csv.Error:
        cells, bad_quotes = [], True
    # Spreadsheets quote cells in a TSV too, but in data sets a quote is just a character.
    if bad_quotes or (delimiter == "\t" and reader.line_num > 1):
        plain = [line.rstrip("\r\n").split(delimiter) for line in islice(again, reader.line_num)]
        widths = {len(parts) for parts in plain if any(parts)}
        if bad_quotes or (len(widths) == 1 and widths != {1}):
            return _Record(plain[0], 1, bad_quotes and delimiter != "\t")
    return _Record(cells, reader.line_num)


def _find_header(
    lines: Iterator[str], wanted: Sequence[Column]
) -> tuple[int, str, list[str]] | None:
    """The number of lines up to the header's end, the delimiter, and the header's names."""
    above: dict[str, list[list[str]]] = {mark: [] for mark in _DELIMITERS}
    for start in range(_HEADER_WITHIN):
        lines, *copies = tee(lines, 1 + len(_DELIMITERS))
        records = dict(zip(_DELIMITERS, map(_next_record, copies, _DELIMITERS), strict=True))
        for mark in sorted(records, key=lambda mark: -len(records[mark].cells)):
            cells = records[mark].cells
            if any(column.among(cells) for column in wanted) and not _is_data(cells, above[mark]):
                return start + records[mark].line_count, mark, cells
            above[mark].append(cells)
        next(lines, None)
    return None


def _is_data(cells: Sequence[str], above: Iterable[Sequence[str]]) -> bool:
    """Whether a line is a row, in which a word such as "review" is a value and no column's name.

    It is if the real header is above it: a line as wide, and full but for an index column. A title
    may fill two cells as well, so there it takes a number in the row to tell.
    """
    filled = max((sum(map(bool, line)) for line in above if len(line) == len(cells)), default=0)
    if filled < max(2, sum(map(bool, cells)) - 1):
        return False
    return filled > 2 or any(cell.strip().isdecimal() for cell in cells)


def _delimited(lines: Iterator[str], above: int, delimiter: str, names: Sequence[str]) -> Table:
    if any(map(_BAD_BYTES.search, names)):
        raise InvalidInput(f"line {above} is not valid UTF-8; save the file as UTF-8")
    # A header typed as `id, text` shows that a space after a delimiter is not part of the value.
    padded = len(names) > 1 and all(name.startswith(" ") for name in names[1:])
    header: dict[str, str] = {}
    for place, name in enumerate([name.lstrip() for name in names] if padded else names, 1):
        own = name and name not in header
        header[name if own else unused_name(name or f"column_{place}", [*names, *header])] = name
    rows = _rows(islice(lines, above, None), above + 1, delimiter, padded, header)
    return Table(header, rows)


def _rows(
    lines: Iterator[str], number: int, delimiter: str, padded: bool, header: Mapping[str, str]
) -> Iterator[Row]:
    width, header_keys = len(header), list(map(_key, header.values()))
    while True:
        lines, ahead = tee(lines)
        record = _next_record(ahead, delimiter, padded)
        if not (source := "".join(islice(lines, record.line_count))):
            return
        cells, error = record.cells, None
        if any(cell.strip() for cell in cells[width:]):
            error = f"{len(cells)} values for {width} columns; "
            error += f"put quotes round a text that holds {delimiter!r}"
            cells = [*cells[: width - 1], delimiter.join(cells[width - 1 :])]
        if record.bad_quotes:
            error = "a quote is not closed, or text follows the closing quote"
        if width == 1:  # There `""` is an empty text, and the word "text" is a text.
            skipped = not source.strip()
        else:  # Files that were joined repeat their header.
            repeated = len(cells) == width and all(
                len(cell) < 200 and _key(cell) == key
                for cell, key in zip(cells, header_keys, strict=True)
            )
            skipped = repeated or not any(cell.strip() for cell in cells)
        if not skipped:
            yield _row(number, dict(zip_longest(header, cells[:width], fillvalue="")), error)
        number += record.line_count
