"""Reads a table that rates pairs of texts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tritonpipe.contract.values import quoted
from tritonpipe.errors import InvalidInput, blame
from tritonpipe.files.tables import Column, Row
from tritonpipe.files.texts import Columns, open_table

_WORDS = {"true": "1", "yes": "1", "false": "0", "no": "0"}


@dataclass(frozen=True)
class RatedPair:
    line: int
    text: str
    pair: str
    rating: float


def read_rated_pairs(path: Path, usual: Sequence[Column], names: Columns) -> list[RatedPair]:
    """`usual` are the columns of the two texts and the rating, as in a table with no header."""
    given = (names.text, names.pair, names.label)
    columns = [column.named(name) for column, name in zip(usual, given, strict=True)]
    table = open_table(path, columns, () if any(given) else [each.names[0] for each in usual])
    with blame(str(path)):
        if pairs := [_rated_pair(row, columns) for row in table.rows]:
            return pairs
        raise InvalidInput("there are no texts in it")


def _rated_pair(row: Row, columns: Sequence[Column]) -> RatedPair:
    with blame(f"line {row.line}"):
        if row.error:
            raise InvalidInput(row.error)
        cells = []
        for column in columns:
            if (cell := row.text(column)) is None:
                raise InvalidInput(f"it has no {column.role}; {column.advice}")
            cells.append(cell)
        text, pair, label = cells
        try:
            rating = float(_WORDS.get(label.strip().lower(), label).replace(",", "."))
        except ValueError:
            rating = math.nan
        if not math.isfinite(rating):
            raise InvalidInput(
                f"expected a number as the label, got {quoted(label)}; if this line is the "
                "header, give --text-column, --pair-column and --label-column"
            )
        return RatedPair(row.line, text, pair, rating)
