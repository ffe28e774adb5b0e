"""Writes each of the user's rows with its result, as CSV, TSV or JSON Lines."""

import csv
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TextIO

from tritonpipe.contract.results import Result, to_json
from tritonpipe.errors import TritonpipeError
from tritonpipe.files.batches import BatchItem
from tritonpipe.files.outputs import ResultWriter, replacing
from tritonpipe.files.result_columns import Cells, result_object, result_rows
from tritonpipe.files.tables import LONGEST_CELL, unused_name

SUFFIXES = (".csv", ".tsv", ".jsonl")

_ERROR = "error"
_FORMULA = re.compile(r"[\t\r]|\s*[-=+@\uff0d\uff1d\uff0b\uff20]")
_NUMBER = re.compile(r" *[-+][$€£]?[.,]?\d[\d.,]*([eE][-+]?\d+)? ?[%€]? *")


def table_writer(
    path: Path,
    header: Mapping[str, str],
    columns: Sequence[str],
    top: int | None = 1,
    more_cells: Callable[[BatchItem, Cells], Cells] | None = None,
) -> ResultWriter:
    """`header` is the user's, as in `Batch`. `columns` are those that results are known to have.

    `top` is as in `result_rows`. `more_cells` adds to each row that has a result.
    """
    as_json = path.suffix.lower() == ".jsonl"

    def to_rows(item: BatchItem, outcome: Result | TritonpipeError) -> list[Cells]:
        if isinstance(outcome, TritonpipeError):
            return [{_ERROR: str(outcome)}]
        rows = [result_object(outcome)] if as_json else result_rows(outcome, top)
        return [row | more_cells(item, row) for row in rows] if more_cells else rows

    return (JsonLinesWriter if as_json else DelimitedWriter)(
        path, _ColumnNames(header, columns), to_rows
    )


def spreadsheet_cell(value: object) -> str:
    """Text that a spreadsheet would take for a formula gets an apostrophe in front."""
    if not isinstance(value, str):
        return "" if value is None else to_json(value)
    return f"'{value}" if _FORMULA.match(value) and not _NUMBER.fullmatch(value) else value


class _ColumnNames:
    """The user's columns and the results', as they turn up. No result takes a user's name."""

    def __init__(self, header: Mapping[str, str], columns: Iterable[str]) -> None:
        self.users: dict[str, str] = {}
        self.results: dict[str, str] = {}
        """For each key of a result's cells, its name in the file."""
        self._name(dict(header), columns)

    def add(self, values: Mapping[str, object], cells: Cells) -> bool:
        """Whether the row brought a new column."""
        if values.keys() <= self.users.keys() and cells.keys() <= self.results.keys():
            return False
        users = self.users | {key: key for key in values if key not in self.users}
        self._name(users, [*self.results, *cells])
        return True

    def notes(self) -> list[str]:
        return [
            f"The input has a column named {key}, so the result's is named {name}"
            for key, name in self.results.items()
            if name != key
        ]

    def _name(self, users: dict[str, str], keys: Iterable[str]) -> None:
        keys = [*(key for key in dict.fromkeys(keys) if key != _ERROR), _ERROR]
        # Spreadsheets and databases don't tell `Label` from `label`.
        theirs = {key.strip().casefold() for key in users}
        self.users = users
        self.results = {
            key: unused_name(f"result_{key}", {*theirs, *users, *keys})
            if key.casefold() in theirs
            else key
            for key in keys
        }


@dataclass
class _TableWriter:
    path: Path
    _names: _ColumnNames
    _to_rows: Callable[[BatchItem, Result | TritonpipeError], list[Cells]]
    _file: TextIO | None = None

    def close(self) -> list[str]:
        if self._file:
            self._file.close()
        return self._names.notes()


class JsonLinesWriter(_TableWriter):
    def write(self, item: BatchItem, outcome: Result | TritonpipeError) -> None:
        [cells] = self._to_rows(item, outcome)
        self._names.add(item.row.values, cells)
        if self._file is None:
            with replacing(self.path) as draft:
                draft.write_bytes(b"")
            self._file = _open(self.path, "a", "utf-8")
        named = {self._names.results[key]: value for key, value in cells.items()}
        self._file.write(to_json({**item.row.values, **named}) + "\n")
        self._file.flush()


class DelimitedWriter(_TableWriter):
    """CSV or TSV, with the byte order mark by which Excel knows UTF-8.

    Some columns can't be known ahead, such as a custom step's. The rows that were written before
    one turned up are then written again, under the wider header.
    """

    _layout: Sequence[tuple[bool, str]] = ()
    """For each column in the file: whether it is a result's, and its key."""

    def write(self, item: BatchItem, outcome: Result | TritonpipeError) -> None:
        values, rows = item.row.values, self._to_rows(item, outcome)
        grown = [self._names.add(values, cells) for cells in rows]
        if self._file is None or any(grown):
            self._file = self._write_header()
        csv.writer(self._file, self._dialect).writerows(
            [spreadsheet_cell((cells if ours else values).get(key)) for ours, key in self._layout]
            for cells in rows
        )
        self._file.flush()

    @property
    def _dialect(self) -> str:
        return "excel-tab" if self.path.suffix.lower() == ".tsv" else "excel"

    def _write_header(self) -> TextIO:
        csv.field_size_limit(LONGEST_CELL)
        users, results, earlier = self._names.users, self._names.results, self._layout
        self._layout = [*((False, key) for key in users), *((True, key) for key in results)]
        with replacing(self.path) as draft, ExitStack() as files:
            writer = csv.writer(files.enter_context(_open(draft, "w")), self._dialect)
            writer.writerow(map(spreadsheet_cell, [*users.values(), *results.values()]))
            if self._file:
                self._file.close()
                written = csv.reader(files.enter_context(_open(self.path, "r")), self._dialect)
                next(written)
                for cells in written:
                    by_column = dict(zip(earlier, cells, strict=True))
                    writer.writerow([by_column.get(column, "") for column in self._layout])
        return _open(self.path, "a")


def _open(path: Path, mode: Literal["r", "w", "a"], encoding: str = "utf-8-sig") -> TextIO:
    # Half a surrogate pair, which JSON input may hold, is written as JSON spells it.
    return path.open(mode, encoding=encoding, errors="backslashreplace", newline="")
