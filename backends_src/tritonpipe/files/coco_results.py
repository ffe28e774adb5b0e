"""Writes detections in COCO's results format, which pycocotools' `loadRes` reads."""

import json
import unicodedata
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Self, TextIO

from pydantic import BaseModel, ValidationError

from tritonpipe.contract.results import Detections, Result
from tritonpipe.contract.values import explain
from tritonpipe.errors import InvalidInput, TritonpipeError
from tritonpipe.files.batches import BatchItem
from tritonpipe.files.outputs import replacing
from tritonpipe.files.result_columns import Cells
from tritonpipe.textfile import read_text
from tritonpipe.vision.labels import name_key

SUFFIX = ".json"


class _Image(BaseModel):
    id: int | str
    file_name: str


class _Category(BaseModel):
    id: int | str
    name: str


class _Index(BaseModel):
    """A test set's file has no boxes, so none are asked for."""

    images: list[_Image]
    categories: list[_Category]


@dataclass(frozen=True)
class CocoIds:
    images: Mapping[Path, int | str]
    problems: Mapping[Path, str]
    """Why a picture has no id."""
    categories: Mapping[str, int | str] | None
    """By `name_key`. With None, a detection keeps the model's class id."""

    @classmethod
    def numbered(cls, pictures: Sequence[Path]) -> Self:
        """Files that are named by number, as COCO's are, have that id. Others count from 1."""
        pictures = list(dict.fromkeys(pictures))
        numbers = [int(path.stem) for path in pictures if path.stem.isdecimal()]
        ids = numbers if len(set(numbers)) == len(pictures) else range(1, len(pictures) + 1)
        return cls(dict(zip(pictures, ids, strict=True)), {}, None)

    @classmethod
    def annotated(cls, pictures: Sequence[Path], annotations: Path) -> Self:
        """Pictures are matched by file name, and where that is shared, by their folders too."""
        index = _read_index(annotations)
        by_name = defaultdict(list)
        for image in index.images:
            by_name[_parts(image.file_name)[-1:]].append(image)
        by_id, problems = defaultdict(list), {}
        for path in dict.fromkeys(pictures):
            parts = _parts(str(path.absolute()))
            namesakes = by_name[parts[-1:]]
            shared = [_shared_end(parts, _parts(image.file_name)) for image in namesakes]
            if shared.count(best := max(shared, default=0)) == 1:
                by_id[namesakes[shared.index(best)].id].append((best, path))
            else:
                problems[path] = f"{annotations} has {len(namesakes) or 'no'} images of this name"
        images = {}
        for image_id, matches in by_id.items():
            _, closest = max(matches, key=lambda match: match[0])
            images[closest] = image_id
            for _, other in matches:
                if other != closest:
                    problems[other] = f"its image id, {image_id}, is that of {closest}"
        if not images:
            raise InvalidInput(f"{annotations} lists none of the pictures, such as {pictures[0]}")
        return cls(images, problems, {name_key(it.name): it.id for it in index.categories})

    def category(self, label: str, class_id: int) -> int | str | None:
        return class_id if self.categories is None else self.categories.get(name_key(label))

    def check_labels(self, result: Detections) -> None:
        """A detector with no labels names each class by its id, which no category would match."""
        if self.categories is None or any(map(str.isdecimal, self.categories)):
            return
        if result.detections and all(it.label == str(it.class_id) for it in result.detections):
            raise InvalidInput(
                "the detector has no labels, and classes are matched to the annotations by name; "
                "set `labels` in the spec, such as `labels: coco80`"
            )

    def cells(self, item: BatchItem, cells: Cells) -> Cells:
        """The ids for a row of a table, which may be one detection's."""
        ids: Cells = {"image_id": self.images[item.picture]}
        if "class_id" in cells:
            ids["category_id"] = self.category(cells["label"], cells["class_id"])
        return ids


class CocoWriter:
    """One JSON array, with an object on each line. The format has no place for an error."""

    def __init__(self, path: Path, ids: CocoIds) -> None:
        self.path, self._ids = path, ids
        self._file: TextIO | None = None
        self._count = 0
        self._done: set[object] = set()
        self._unmatched: set[str] = set()

    def write(self, item: BatchItem, outcome: Result | TritonpipeError) -> None:
        if not isinstance(outcome, Detections):
            return
        if not self._count:
            self._ids.check_labels(outcome)
        if self._file is None:
            with replacing(self.path) as draft:
                draft.write_text("[")
            self._file = self.path.open("a")
        if (image_id := self._ids.images[item.picture]) in self._done:
            return  # A picture that was given twice would have each box scored as a false one too.
        self._done.add(image_id)
        for found in outcome.detections:
            if (category_id := self._ids.category(found.label, found.class_id)) is None:
                self._unmatched.add(found.label)
                continue
            x1, y1, x2, y2 = found.box
            entry = {
                "image_id": image_id,
                "category_id": category_id,
                "bbox": [x1, y1, x2 - x1, y2 - y1],
                "score": found.score,
                **({"segmentation": dict(found.mask)} if found.mask else {}),
                "file_name": str(item.picture),
                "category_name": found.label,
            }
            self._file.write(f"{',' * bool(self._count)}\n{json.dumps(entry)}")
            self._count += 1

    def close(self) -> list[str]:
        if self._file is None:
            return []
        with self._file:
            self._file.write("\n]\n")
        notes = []
        if self._ids.categories is None:
            notes.append("Category ids are the model's own; --annotations gives a data set's ids")
        if self._unmatched:
            names = ", ".join(sorted(self._unmatched))
            notes.append(f"Left out, as no category has their name: {names}")
        return notes if self._count else [*notes, "There is no detection in it"]


def _read_index(path: Path) -> _Index:
    try:
        return _Index.model_validate_json(read_text(path))
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(map(str, problem["loc"]))
        cause = f"{place} {explain(problem)}" if place else problem["msg"]
        raise InvalidInput(f"{path}: not COCO annotations: {cause}") from None


def _parts(name: str) -> tuple[str, ...]:
    # Annotations may come from Windows, and macOS stores an accent apart from its letter.
    return PurePosixPath(unicodedata.normalize("NFC", name).replace("\\", "/")).parts


def _shared_end(one: Sequence[str], other: Sequence[str]) -> int:
    """How many of their last parts two paths have in common."""
    shortest = min(len(one), len(other))
    return next((n for n in range(shortest) if one[-1 - n] != other[-1 - n]), shortest)
