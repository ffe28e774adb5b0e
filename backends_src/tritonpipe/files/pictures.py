"""Picture files: finding them, and saving annotated copies."""

from collections.abc import Iterable, Sequence
from itertools import count
from pathlib import Path

from PIL import Image

from tritonpipe.contract.results import Detections
from tritonpipe.errors import InvalidInput
from tritonpipe.files.outputs import identity
from tritonpipe.vision.decode import EncodedImage
from tritonpipe.vision.drawing import annotate

_WRITABLE = {".jpg", ".jpeg", ".png", ".webp", ".bmp"}
_SUFFIXES = _WRITABLE | {".jfif", ".tif", ".tiff", ".gif", ".avif", ".heic", ".heif", ".ppm"}


def find_pictures(paths: Iterable[Path]) -> list[Path]:
    """The given files, and the pictures in and below each given folder, except hidden ones."""
    found = []
    for path in paths:
        if not path.is_dir():
            found.append(path)
            continue
        if not (inside := pictures_in(path)):
            raise InvalidInput(f"there are no pictures in {path}")
        found += inside
    return found


def pictures_in(folder: Path, below: bool = True) -> list[Path]:
    """In order, without hidden ones. With `below`, those of its sub-folders too."""
    return [
        file
        for file in sorted(folder.rglob("*") if below else folder.iterdir())
        if file.suffix.lower() in _SUFFIXES
        and file.is_file()
        and not any(part.startswith(".") for part in file.relative_to(folder).parts)
    ]


def annotated_paths(sources: Sequence[Path], out: Path) -> list[Path]:
    """An output path for each source's annotated copy. All differ, and none overwrites a source.

    `out` is a folder, or for a single picture the file itself.
    """
    taken = set(map(identity, sources))
    if out.suffix.lower() in _WRITABLE and not out.is_dir():
        if len(sources) > 1:
            raise InvalidInput(f"--out must be a folder for {len(sources)} pictures, not {out}")
        if identity(out) in taken:
            raise InvalidInput(f"--out would overwrite the picture itself, {out}")
        return [out]
    paths = []
    for source in sources:
        suffix = source.suffix if source.suffix.lower() in _WRITABLE else ".jpg"
        names = (f"{source.stem}{f'-{n}' if n > 1 else ''}{suffix}" for n in count(1))
        paths.append(next(out / name for name in names if identity(out / name) not in taken))
        taken.add(identity(paths[-1]))
    return paths


def save_annotated(source: Path, found: Detections, target: Path) -> None:
    pixels = EncodedImage(source.read_bytes()).decode().pixels
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(annotate(pixels, found.detections)).save(target, quality=92)
    except OSError as error:
        raise InvalidInput(f"can't write {target}: {error.strerror or error}") from error
