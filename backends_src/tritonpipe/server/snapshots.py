"""The sources that `--watch` polls, and the snapshots (private copies) of them that are served.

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
from tritonpipe.repository.cascades import check_crop_classes
from tritonpipe.repository.placement import StagePlacement
from tritonpipe.repository.reading import StoredModel, model_folders
from tritonpipe.repository.render import render
from tritonpipe.repository.spec_file import DEFAULT_NAME, STARTER, load_spec
from tritonpipe.repository.writing import write

_LARGEST_COPY = 16 * MIB
_IGNORED = (".*", "__pycache__", "*.pyc", "*~", "#*#")

FileStamp = tuple[int, int, int] | None


class WatchedSource(Protocol):
    path: Path
    root: Path
    """The folder that paths of local weights are relative to."""
    is_rendered: bool

    def files(self) -> Iterable[Path]:
        """Every file that `write` depends on, whether it exists or not."""

    def write(self, folder: Path) -> None: ...


class SpecSource:
    is_rendered = True

    def __init__(self, path: Path | None, device: str | None) -> None:
        path = path or (DEFAULT_NAME if DEFAULT_NAME.exists() else STARTER)
        self.path = path / DEFAULT_NAME if path.is_dir() else path
        self._folder, self._device = self.path.absolute().parent, device
        self.root = models_root(default=self._folder)
        self._last_stamp: FileStamp = None
        self._strings: set[str] = set()

    def files(self) -> Iterable[Path]:
        if (now := file_stamp(self.path)) != self._last_stamp:
            self._last_stamp = now
            with suppress(Exception):  # `write` raises the same error, which is reported then.
                pipelines = load_spec(self.path).pipelines.values()
                self._strings = set(_strings([pipeline.model_dump() for pipeline in pipelines]))
        # Any string in the spec may name a file, so a new kind of setting needs no code here.
        names = {
            name for string in self._strings for name in (string, string.rpartition(":")[0]) if name
        }
        return {self.path, *(f for r in {self._folder, self.root} for f in _named_files(r, names))}

    def write(self, folder: Path) -> None:
        spec = load_spec(self.path)
        check_crop_classes(spec)
        write(render(spec, StagePlacement.here(self._device, final=False)), folder)


class RepositorySource:
    is_rendered = False

    def __init__(self, path: Path) -> None:
        self.path = path
        self.root = models_root(default=path.resolve().parent)

    def files(self) -> Iterable[Path]:
        return _walk(self.path)

    def write(self, folder: Path) -> None:
        model_folders(self.path)
        copy_tree(self.path, folder)


@dataclass(frozen=True)
class Snapshot:
    """A copy of a source at one moment, as a model repository."""

    folder: Path
    models: dict[str, StoredModel]
    fingerprints: dict[str, str]


def fingerprint(model: StoredModel, root: Path) -> str:
    """A hash that changes with a model's files, and with the local weights that it names."""
    weights = _named_files(root, [model.parameters.get(key, "") for key in ("model", "weights")])
    parts: list[object] = [file_stamp(path) for path in sorted(weights)] if model.stage else []
    for path in _walk(model.folder):
        content = file_stamp(path) if path.is_symlink() else path.is_file() and path.read_bytes()
        parts += [str(path.relative_to(model.folder)), content]
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def copy_tree(source: Path, target: Path) -> None:
    """Copy a tree, but symlink large files. Copies get a new mtime, so Triton reads them again."""
    target.mkdir()
    for path in _walk(source):
        copy = target / path.relative_to(source)
        if path.is_dir():
            copy.mkdir()
        elif not path.is_file() or path.stat().st_size > _LARGEST_COPY:
            copy.symlink_to(path.resolve())
        else:
            shutil.copy(path, copy)
        if path.suffix == ".py":
            # Triton mistakes new bytecode for an edit. A file of this name stops Python saving any.
            copy.with_name("__pycache__").touch()


def file_stamp(path: Path) -> FileStamp:
    """A file's inode, ctime and size, which change when it does; None if it is missing."""
    with suppress(OSError, ValueError):
        status = path.stat()
        # A folder's ctime is ignored, because an editor's backup file also changes it.
        return (0, 0, 0) if path.is_dir() else (status.st_ino, status.st_ctime_ns, status.st_size)
    return None


def _walk(folder: Path) -> Iterator[Path]:
    """Every path under `folder`, parents first, except hidden files, backups and bytecode."""
    for parent, folders, files in os.walk(folder, followlinks=True):
        ignored = shutil.ignore_patterns(*_IGNORED)(parent, [*folders, *files])
        folders[:] = sorted(set(folders) - ignored)
        yield from (Path(parent, name) for name in (*folders, *sorted(set(files) - ignored)))


def _named_files(root: Path, names: Iterable[str]) -> Iterator[Path]:
    """The file that each name refers to, or for a model's folder, the files in it."""
    for name in filter(None, names):
        with suppress(OSError, ValueError, RuntimeError):
            path = root / Path(name).expanduser()
            yield from path.iterdir() if (path / "config.json").is_file() else [path]


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)
