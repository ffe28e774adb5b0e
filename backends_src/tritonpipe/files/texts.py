"""Reads texts from a file or stdin: one a line, or a table in CSV, TSV or JSON Lines."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from tritonpipe.errors import InvalidInput, blame
from tritonpipe.files.tables import TABLE_SUFFIXES, Column, Table, parse_lines, parse_table
from tritonpipe.textfile import read_lines

STDIN = Path("-")
_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers")

TEXT = Column("text", ("text", "sentence", "sentence1", "review", "content", "query", "premise"))
PAIR = Column("pair", ("text_pair", "sentence2", "passage", "hypothesis"))
QUERY = Column("query", ("query", "question", "qtext"))
DOCUMENT = Column(
    "document", ("document", "passage", "atext", "text_pair", "text", "content", "sentence")
)
QUESTION = Column("question", ("question", "query"))
CONTEXT = Column("context", ("context", "passage", "document", "text_pair", "text", "content"))
LABEL = Column("label", ("label", "labels", "class", "target", "sentiment"))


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
    pair: str | None = None


def is_table(path: Path) -> bool:
    return path.suffix.lower() in TABLE_SUFFIXES


def open_table(path: Path, wanted: Sequence[Column], headerless: Sequence[str] = ()) -> Table:
    """Reads only as far as the header. See `parse_table`."""
    with blame("stdin" if path == STDIN else str(path)):
        return parse_table(_lines(path), wanted, path.suffix.lower(), headerless)


def open_lines(path: Path, name: str = TEXT.role) -> Table:
    """Each line that is not blank, as soon as it arrives, in a column called `name`."""
    with blame("stdin" if path == STDIN else str(path)):
        return parse_lines(_lines(path), name)


def read_texts(path: Path, columns: Columns) -> list[Example]:
    """Read a table if the file's suffix says it is one, or else one text per line."""
    if is_table(path):
        return read_table(path, columns, labelled=False)
    rows = list(open_lines(path).rows)
    if wrong := next((row for row in rows if row.error), None):
        raise InvalidInput(f"{path}: line {wrong.line}: {wrong.error}")
    return [Example(row.line, row.text(TEXT) or "") for row in rows]


def read_table(
    path: Path, columns: Columns, *, labelled: bool, headerless: Sequence[str] = ()
) -> list[Example]:
    """The whole table, which is refused if any row is wrong."""
    texts, pairs = TEXT.named(columns.text), PAIR.named(columns.pair)
    labels = LABEL.named(columns.label)
    table = open_table(path, [texts, pairs] if columns.pair else [texts], headerless)
    examples = []
    with blame(str(path)):
        for row in table.rows:
            with blame(f"line {row.line}"):
                if row.error:
                    raise InvalidInput(row.error)
                text, pair = row.text(texts), row.text(pairs)
                label = row.text(labels) if labelled else None
            if text is None or (labelled and not (label and label.strip())):
                missing = texts if text is None else labels
                raise InvalidInput(f"line {row.line} has no {missing.role}; {missing.advice}")
            examples.append(Example(row.line, text, pair or "", label))
        if not examples:
            raise InvalidInput("there are no texts in it")
    return examples


def _lines(path: Path) -> Iterator[str]:
    if path == STDIN:
        # A reader of its own: Python aborts at exit if a thread is still waiting on sys.stdin's.
        return read_lines(open(sys.stdin.fileno(), "rb", closefd=False))
    if path.suffix.lower() in _WORKBOOK_SUFFIXES:
        raise InvalidInput('workbooks are not read; save the sheet as "CSV UTF-8"')
    try:
        return read_lines(path.open("rb"))
    except OSError as error:
        raise InvalidInput(error.strerror) from error
