"""A detector's label table: finding classes by name or id."""

import re
from collections.abc import Sequence

from tritonpipe.contract.values import quoted, unknown
from tritonpipe.errors import InvalidInput
from tritonpipe.vision.coco import COCO80, SYNONYMS

# Class ids travel as FP32, which counts exactly up to here.
_MOST_CLASSES = 2**24


def name_key(name: str) -> str:
    """A class name normalised for comparison: `Potted_Plant` equals `potted plant`."""
    key = re.sub(r"[\s_-]+", "", name.casefold())
    return SYNONYMS.get(key, key)


class LabelMap:
    """Names by class id. With no names, every id is a class and is its own label."""

    def __init__(self, names: Sequence[str] | None) -> None:
        self.names = tuple(names or ())
        self._ids: dict[str, list[int]] = {}
        for class_id, name in enumerate(self.names):
            self._ids.setdefault(name_key(name), []).append(class_id)

    def __len__(self) -> int:
        return len(self.names) or _MOST_CLASSES

    def __str__(self) -> str:
        return f"{len(self)} labels" if self.names else "no labels, so classes go by their ids"

    def name(self, class_id: int) -> str:
        return self.names[class_id] if self.names else str(class_id)

    def find(self, name_or_id: str) -> list[int]:
        """The ids that have this name (a table may repeat one), or else the given id."""
        if ids := self._ids.get(name_key(name_or_id)):
            return ids
        if not re.fullmatch(r"-?[0-9]{1,18}", name_or_id):
            raise InvalidInput(unknown("class", name_or_id, self.names))
        if not 0 <= int(name_or_id) < len(self):
            raise InvalidInput(f"expected a class id below {len(self)}, got {quoted(name_or_id)}")
        return [int(name_or_id)]

    def coco80_ids(self) -> dict[int, int] | None:
        """Our ids to COCO's 0..79, or None if this is not a COCO table."""
        keys = [name_key(name) for name in COCO80]
        if not all(key in self._ids for key in keys):
            return None
        # COCO's 91 ids include classes that were never annotated. A longer table is another data
        # set.
        if len(self) > 92:
            return None
        return {ours: theirs for theirs, key in enumerate(keys) for ours in self._ids[key]}
