"""A caller's texts and files, and the requests that they are split into."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np
from pydantic import WithJsonSchema

from tritonpipe.contract import tensors as t
from tritonpipe.contract.values import quoted
from tritonpipe.rest.errors import Refusal

MOST_ITEMS = 2048
"""In one call, as in OpenAI's API."""

_LIST = {"type": "array", "items": {"type": "string"}, "minItems": 1, "maxItems": MOST_ITEMS}
OneOrList = Annotated[Any, WithJsonSchema({"anyOf": [{"type": "string"}, _LIST]})]
"""A field that `Column.of` checks. Its errors are clearer than those of a union."""

# A stage's error starts with the item at fault, as `TEXT[3]` or, from a custom step, `item 3`.
_PLACE = re.compile(r"^([\w.-]+: )?(?:(IMAGE|TEXT|TEXT_PAIR)\[(\d+)\]|item (\d+))")


@dataclass(frozen=True)
class Column:
    """One field of a call: a list with a value for each item, or one value that they all share."""

    name: str
    values: Sequence[bytes]
    listed: bool

    @classmethod
    def of(cls, name: str, given: object, *, may_be_empty: bool = False) -> Self:
        """From a text, a file's bytes, or a list of those."""
        listed = isinstance(given, list)
        entries = given if isinstance(given, list) else [given]
        if not 0 < len(entries) <= MOST_ITEMS:
            problem = f"expected 1 to {MOST_ITEMS} items, got {len(entries)}"
            raise Refusal(400, f"{name}: {problem}", name)
        values = []
        for index, entry in enumerate(entries):
            try:
                values.append(_as_bytes(entry, may_be_empty))
            except ValueError as error:
                place = f"{name}[{index}]" if listed else name
                raise Refusal(400, f"{place}: {error}", name) from None
        return cls(name, values, listed)

    def __getitem__(self, item: int) -> bytes:
        return self.values[item if self.listed else 0]


def _as_bytes(entry: object, may_be_empty: bool) -> bytes:
    if not isinstance(entry, str | bytes):
        kinds: dict[type, str] = {list: "a list", dict: "an object"}
        raise ValueError(f"expected a string, got {kinds.get(type(entry)) or quoted(entry)}")
    if not entry and not may_be_empty:
        raise ValueError("is empty")
    try:
        return entry.encode() if isinstance(entry, str) else entry
    except UnicodeEncodeError as error:
        raise ValueError(f"invalid Unicode: character {error.start} is a lone surrogate") from None


class Items:
    """The items of one call, as a column for each input of the pipeline."""

    def __init__(self, columns: Mapping[t.Tensor, Column]) -> None:
        self._columns = {tensor.name: column for tensor, column in columns.items()}
        self._lists = [column for column in columns.values() if column.listed]
        if len({len(column.values) for column in self._lists}) > 1:
            sizes = " and ".join(f"{len(it.values)} in {it.name}" for it in self._lists)
            raise Refusal(400, f"expected lists of one length, got {sizes}")

    @property
    def listed(self) -> bool:
        return bool(self._lists)

    def __len__(self) -> int:
        return len(self._lists[0].values) if self._lists else 1

    def split(self, max_items: int, max_bytes: int) -> Iterator[range]:
        """An item over `max_bytes` goes alone, for the server to judge."""
        start, total = 0, 0
        for item in range(len(self)):
            size = sum(len(column[item]) for column in self._columns.values())
            if item > start and (item - start == max_items or total + size > max_bytes):
                yield range(start, item)
                start, total = item, 0
            total += size
        yield range(start, len(self))

    def inputs(self, batch: range) -> dict[str, t.Array]:
        return {
            name: np.array([[column[item]] for item in batch], object)
            for name, column in self._columns.items()
        }

    def in_callers_words(self, message: str, batch: range) -> str:
        """A stage's error about one of `batch`, with the caller's name and index for that item."""

        def place(found: re.Match[str]) -> str:
            stage, tensor, item = found[1] or "", found[2], batch.start + int(found[3] or found[4])
            column = self._columns.get(tensor)
            if column and column.listed:
                return f"{stage}{column.name}[{item}]"
            named = [column.name] if column else []
            named += [f"{other.name}[{item}]" for other in self._lists]
            return stage + (" with ".join(named) or f"item {item}")

        return _PLACE.sub(place, message)
