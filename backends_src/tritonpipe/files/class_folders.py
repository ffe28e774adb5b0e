"""Pictures whose true classes are in the names of their sub-folders, or else of their files."""

import re
from dataclasses import dataclass
from pathlib import Path

from tritonpipe.errors import InvalidInput
from tritonpipe.files.pictures import pictures_in

_COUNTER = re.compile(r"(?<=[^\s._-])([\s._-]+[0-9]+|\s*\([0-9]+\))$")


@dataclass(frozen=True)
class LabelledPicture:
    path: Path
    name: str
    """Its sub-folder's name, or its own without the suffix."""
    class_name: str
    """`name`, less the number that tells files of one class apart: `cat` for `cat_2.jpg`."""


def read_class_folder(folder: Path) -> list[LabelledPicture]:
    """Each sub-folder is a class, with all that lies below it, as in torchvision's ImageFolder."""
    if not folder.is_dir():
        raise InvalidInput(f"{folder} is not a folder")
    # Each sub-folder is listed on its own, because a walk from the top would not enter a link.
    classes = sorted(path for path in folder.iterdir() if path.is_dir() and path.name[0] != ".")
    filed = [
        LabelledPicture(path, its.name, its.name) for its in classes for path in pictures_in(its)
    ]
    loose = [
        LabelledPicture(path, path.stem, _COUNTER.sub("", path.stem))
        for path in pictures_in(folder, below=False)
    ]
    if filed and loose:
        raise InvalidInput(
            f"{folder} has pictures both in sub-folders and beside them, such as "
            f"{loose[0].path.name}; put each picture in the sub-folder of its class"
        )
    if not (filed or loose):
        raise InvalidInput(f"there are no pictures in {folder}")
    return filed or loose
