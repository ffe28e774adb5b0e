"""What `--watch` watches, and the private copies of it that are served.

Triton never reads the user's own files, so a half-saved or broken one can't reach a restart.
"""

import hashlib
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from tritonpipe.contract.settings import MIB
from tritonpipe.models.sources import models_root
from tritonpipe.repository.placement import StagePlacement
from tritonpipe.repository.reading import StoredModel, model_folders
from tritonpipe.repository.render import render
from tritonpipe.repository.spec_file import DEFAULT_NAME, STARTER, load_spec
from tritonpipe.repository.writing import write

_LARGEST_COPY = 16 * MIB
_NOISE = (".*", "__pycache__", "*.pyc", "*~", "#*#")

Stamp = tuple[int, int, int] | None


class WatchedSource(Protocol):
    path: Path
    root: Path
    """From where local weights are named."""
    is_rendered: bool

    def files(self) -> Iterable[Path]:
        """All that `write` depends on, whether it exists or not."""

    def write(self, folder: Path) -> None: ...


class SpecSource:
    is_rendered = True

    def __init__(self, path: Path | None, device: str | None) -> None:
        path = path or (DEFAULT_NAME if DEFAULT_NAME.exists() else STARTER)
        self.path = path / DEFAULT_NAME if path.is_dir() else path
        self._folder, self._device = self.path.absolute().parent, device
        self.root = models_root(default=self._folder)
        self._read: Stamp = None
        self._words: set[str] = set()

    def files(self) -> Iterable[Path]:
        if (now := stamp(self.path)) != self._read:
            self._read = now
            with suppress(Exception):  # `write` will meet it again, and have it reported.
                pipelines = load_spec(self.path).pipelines.values()
                self._words = set(_words([pipeline.model_dump() for pipeline in pipelines]))
        # Any text in the spec may name a file, so a new kind of setting needs no code here.
        names = {name for word in self._words for name in (word, word.rpartition(":")[0]) if name}
        return {self.path, *(f for r in {self._folder, self.root} for f in _named(r, names))}

    def write(self, folder: Path) -> None:
        write(render(load_spec(self.path), StagePlacement.here(self._device, final=False)), folder)


class RepositorySource:
    is_rendered = False

    def __init__(self, path: Path) -> None:
        self.path = path
        self.root = models_root(default=path.resolve().parent)

    def files(self) -> Iterable[Path]:
        return _tree(self.path)

    def write(self, folder: Path) -> None:
        model_folders(self.path)
        copy_tree(self.path, folder)


@dataclass(frozen=True)
class Snapshot:
    """One state of a source, as a repository."""

    folder: Path
    models: dict[str, StoredModel]
    fingerprints: dict[str, str]


def fingerprint(model: StoredModel, root: Path) -> str:
    """Of a model's files, and of the local weights that it names."""
    weights = _named(root, [model.parameters.get(key, "") for key in ("model", "weights")])
    parts: list[object] = [stamp(path) for path in sorted(weights)] if model.stage else []
    for path in _tree(model.folder):
        content = stamp(path) if path.is_symlink() else path.is_file() and path.read_bytes()
        parts += [str(path.relative_to(model.folder)), content]
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def copy_tree(source: Path, target: Path) -> None:
    """Large files are linked. Copies get the time of now, which makes Triton read them anew."""
    target.mkdir()
    for path in _tree(source):
        copy = target / path.relative_to(source)
        if path.is_dir():
            copy.mkdir()
        elif not path.is_file() or path.stat().st_size > _LARGEST_COPY:
            copy.symlink_to(path.resolve())
        else:
            shutil.copy(path, copy)
        if path.suffix == ".py":
            # Triton takes new bytecode for an edit. With this name taken, Python saves none.
            copy.with_name("__pycache__").touch()


def stamp(path: Path) -> Stamp:
    """Changes when the file does."""
    with suppress(OSError, ValueError):
        status = path.stat()
        # A folder's own time also moves for an editor's backup file.
        return (0, 0, 0) if path.is_dir() else (status.st_ino, status.st_ctime_ns, status.st_size)
    return None


def _tree(folder: Path) -> Iterator[Path]:
    """Folders before what they hold, less what editors and Python leave lying about."""
    for parent, folders, files in os.walk(folder, followlinks=True):
        noise = shutil.ignore_patterns(*_NOISE)(parent, [*folders, *files])
        folders[:] = sorted(set(folders) - noise)
        yield from (Path(parent, name) for name in (*folders, *sorted(set(files) - noise)))


def _named(root: Path, names: Iterable[str]) -> Iterator[Path]:
    """A name stands for a file, or for the files of a model's folder."""
    for name in filter(None, names):
        with suppress(OSError, ValueError, RuntimeError):
            path = root / Path(name).expanduser()
            yield from path.iterdir() if (path / "config.json").is_file() else [path]


def _words(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _words(item)
