"""A command's inputs, from arguments, a file or stdin, as rows with what to send for each."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from tritonpipe.contract.values import is_blank
from tritonpipe.errors import InvalidInput
from tritonpipe.files.tables import Column, Row, Table
from tritonpipe.files.texts import STDIN, is_table, open_lines, open_table

PICTURE = Column("file", ("file", "path", "image", "file_name", "filename", "image_path"))


@dataclass(frozen=True)
class Field:
    """One of an item's texts, and where it comes from."""

    column: Column
    name: str | None = None
    """The column's name, if the user gave one."""
    fixed: str | None = None
    """The same text for every item, in place of a column."""
    default: str | None = None
    """For a row that has no such text. With None, that row fails."""

    @property
    def wanted(self) -> Column:
        return self.column.named(self.name)


@dataclass(frozen=True)
class BatchItem:
    index: int
    row: Row
    place: str
    """For messages: "line 7"."""
    texts: Mapping[str, str]
    """By the role of each field, in their order. For a picture, its path."""
    error: str | None = None
    """Why it is not to be sent."""

    @property
    def picture(self) -> Path:
        return Path(self.texts[PICTURE.role])


@dataclass(frozen=True)
class Batch:
    header: Mapping[str, str]
    """As in `Table`, but with the keys of JSON Lines too, if they could be read ahead."""
    items: Iterable[BatchItem]
    total: int | None
    """None for stdin and pipes, whose next row may be slow to come."""
    files: Sequence[Path] = ()
    """Those that it reads."""

    @property
    def pictures(self) -> list[Path]:
        return [item.picture for item in self.items if not item.error]

    def failing(self, problems: Mapping[Path, str]) -> "Batch":
        """With an error for each of these pictures."""
        items = [replace(it, error=it.error or problems.get(it.picture)) for it in self.items]
        return replace(self, items=items)


def batch_of_arguments(texts: Sequence[str], fields: Sequence[Field]) -> Batch:
    """Each of `texts` is an item's value for the one field that is not fixed."""
    role = _from_rows(fields)[0].column.role
    fields = [_only(field, role) for field in fields]
    items = [
        _item(index, Row(index + 1, {role: text}), role, fields) for index, text in enumerate(texts)
    ]
    return Batch({role: role}, items, len(items))


def batch_of_file(path: Path, fields: Sequence[Field]) -> Batch:
    """A table if its suffix says so, a column is named or two are needed. Or else plain lines."""
    needed = _from_rows(fields)
    tabular = is_table(path) or len(needed) > 1 or any(field.name for field in fields)
    fields = _apart(fields) if tabular else [_only(it, needed[0].column.role) for it in fields]

    def read() -> Table:
        if tabular:
            return open_table(path, [field.wanted for field in _from_rows(fields)])
        return open_lines(path, needed[0].column.role)

    header: dict[str, str] = {}
    total = None
    if path != STDIN and path.is_file():  # A first pass, for the progress bar and all JSON keys.
        total = 0
        for row in read().rows:
            header |= {key: key for key in row.values}
            total += 1
        if tabular and not total:
            raise InvalidInput(f"{path}: there are no rows in it")
    table = read()
    items = (_item(index, row, "line", fields) for index, row in enumerate(table.rows))
    return Batch(table.header or header, items, total, [path])


def batch_of_pictures(batch: Batch) -> Batch:
    """A batch whose texts are paths, with all of its items at hand and each placed by its path."""
    items = [
        item if item.error else replace(item, place=item.texts[PICTURE.role])
        for item in batch.items
    ]
    return Batch(batch.header, items, len(items), [*batch.files, *(it.picture for it in items)])


def _from_rows(fields: Sequence[Field]) -> list[Field]:
    """Those that each row must have."""
    return [field for field in fields if field.fixed is None and field.default is None]


def _only(field: Field, role: str) -> Field:
    """For rows that have no column but `role`."""
    return replace(field, name=role if field.column.role == role else None)


def _apart(fields: Sequence[Field]) -> list[Field]:
    """A column that the user named for one field is not taken for another by its usual name."""
    named = [field.name for field in fields if field.name]

    def unclaimed(column: Column) -> Column:
        return replace(column, names=[n for n in column.names if not column.named(n).among(named)])

    return [replace(field, column=unclaimed(field.column)) for field in fields]


def _item(index: int, row: Row, unit: str, fields: Sequence[Field]) -> BatchItem:
    texts, errors = {}, [row.error] if row.error else []
    for field in fields:
        role = field.column.role
        try:
            texts[role] = field.fixed or row.text(field.wanted) or field.default or ""
        except InvalidInput as error:
            texts[role] = ""
            errors.append(str(error))
        if field.default is None and is_blank(texts[role]):
            errors.append(f"the {'path' if role == PICTURE.role else role} is empty")
    return BatchItem(index, row, f"{unit} {row.line}", texts, next(iter(errors), None))
