"""Finds the ids and the names in a label file that has other columns too, as a spreadsheet does."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass

from tritonpipe.contract.values import quoted
from tritonpipe.errors import InvalidInput

_ID = re.compile(r"(\d{1,6})(?:\.0+)?(?:[eE]\+00)?")
_NUMBER = re.compile(r"[-+]?\d*[.,]?\d+(?:[eE][-+]\d+)?")
# A colour, a WordNet id or a Freebase id.
_CODE = re.compile(r"#[0-9a-fA-F]{3,8}|n\d{8}|/[mgt]/\w+")
# In order of preference. `class` and `label` may stand over ids or over names.
_KIND = "(?:class|category|label)"
_ID_HEADINGS = (f"{_KIND}?id", f"{_KIND}?(?:index|idx|number|no|nr)", _KIND, "")
_NAME_HEADINGS = ("displayname", f"{_KIND}?name", "label", "class", "category")
_ADVICE = "give it a header line that calls one column id and one name"


@dataclass(frozen=True)
class _Row:
    line: str
    cells: list[str]

    def __getitem__(self, column: int) -> str:
        return self.cells[column].strip() if column < len(self.cells) else ""


def table_labels(lines: Sequence[str]) -> list[tuple[int, str]] | None:
    """Each row's class id and name. None if the lines hold nothing but ids and names."""
    lines = [line for line in lines if not re.fullmatch(r"sep=.|[\s,;|]*", line)]
    if len(lines) < 2:  # One line lists all the names, unless it is a header with no rows.
        return [] if lines and re.match(r"(?i)\W*(id|index)\W+name\b", lines[0]) else None
    for delimiter in "\t;|,":
        rows = [_Row(line, _cells(line, delimiter)) for line in lines]
        if found := _with_header(rows[0], rows[1:]) or _without_header(rows, delimiter):
            return found
    return None


def _cells(line: str, delimiter: str) -> list[str]:
    cells = next(csv.reader([line[:10000]], delimiter=delimiter, skipinitialspace=True))
    while cells and not cells[-1].strip():
        cells.pop()
    return cells


def _with_header(header: _Row, rows: list[_Row]) -> list[tuple[int, str]] | None:
    headings = [re.sub(r"[\s_-]", "", cell).lower() for cell in header.cells]

    def columns(patterns: Sequence[str]) -> list[int]:
        return [c for p in patterns for c, text in enumerate(headings) if re.fullmatch(p, text)]

    ids = next((c for c in columns(_ID_HEADINGS) if _mostly(_ID, rows, c)), None)
    name = next((c for c in columns(_NAME_HEADINGS) if c != ids), None)
    if any(map(_ID.fullmatch, headings)) or (ids is None and name is None):
        return None
    if len(headings) < 3:
        # Two columns count as a table only if the one beside the name is not an id.
        even = all(len(row.cells) == len(headings) == 2 for row in rows)
        if ids is not None or not even or ", " in header.line:
            return None
    if name is None or (
        ids is None and any(_looks_like_ids(rows, c) for c in range(len(headings)))
    ):
        raise InvalidInput(f"can't tell the ids and names by {quoted(header.line)}; {_ADVICE}")
    for row in rows:
        if len(row.cells) > len(headings):
            raise InvalidInput(
                f"{quoted(row.line)} has {len(row.cells)} values for {len(headings)} columns; "
                "put quotes round a name that holds the separator"
            )
    return _pairs([row for row in rows if row.cells != header.cells], ids, name)


def _without_header(rows: list[_Row], delimiter: str) -> list[tuple[int, str]] | None:
    """Guess the columns of a table with no header. The name is the first column of words."""
    width = max(len(row.cells) for row in rows)
    if width < 3 or (delimiter == "," and _commas_are_prose(rows)):
        return None
    numeric = [column for column in range(width) if _mostly(_NUMBER, rows, column)]
    ids = next((column for column in numeric if _looks_like_ids(rows, column)), None)
    if ids is None and all(_ID.fullmatch(row[0]) for row in rows):
        ids = 0
    if ids is None:
        if all(len(row.cells) == width and ", " not in row.line for row in rows):
            raise InvalidInput(f"can't tell the name in {quoted(rows[0].line)}; {_ADVICE}")
        return None
    words = [c for c in range(width) if c not in numeric and not _mostly(_CODE, rows, c)]
    # Ids that do not come first may be one channel of a colour, and `0,1,person` has two sets.
    other_id_columns = [c for c in numeric if c != ids and (ids > 0 or not words or c < words[0])]
    # A column that repeats itself more than a later one may be a supercategory.
    distinct = [len({row[column] for row in rows}) for column in words]
    if not words or other_id_columns or distinct[0] < max(distinct):
        raise InvalidInput(f"can't tell the id and the name in {quoted(rows[0].line)}; {_ADVICE}")
    return _pairs(rows, ids, words[0])


def _commas_are_prose(rows: list[_Row]) -> bool:
    """Whether the extra commas belong to names, as in ImageNet's `0,tench, Tinca tinca`."""
    tight = {len(re.findall(r",(?=\S)", row.line.rstrip(", "))) for row in rows}
    return tight == {1} or (tight == {0} and len({len(row.cells) for row in rows}) > 1)


def _mostly(pattern: re.Pattern[str], rows: list[_Row], column: int) -> bool:
    return 2 * sum(bool(pattern.fullmatch(row[column])) for row in rows) > len(rows)


def _looks_like_ids(rows: list[_Row], column: int) -> bool:
    """Whether a column with no heading looks like ids: whole numbers that start at 0 or 1."""
    found = [int(match[1]) for row in rows if (match := _ID.fullmatch(row[column]))]
    return _mostly(_ID, rows, column) and min(found) <= 1


def _pairs(rows: list[_Row], ids: int | None, name: int) -> list[tuple[int, str]]:
    pairs = []
    for position, row in enumerate(rows):
        class_id = _ID.fullmatch(str(position) if ids is None else row[ids])
        if not class_id or not row[name]:
            raise InvalidInput(
                f"most lines have a class id and a name, but not {quoted(row.line)}; "
                "correct or remove it"
            )
        pairs.append((int(class_id[1]), row[name]))
    return pairs
