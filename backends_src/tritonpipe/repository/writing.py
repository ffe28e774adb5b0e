"""Brings a folder up to date with rendered files, and destroys nothing that it did not write.

A manifest in the folder holds the hash of every file that was written. That is what tells a stale
file, which may be replaced or removed, from an edited or a foreign one.
"""

import difflib
import hashlib
import json
import shutil
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tritonpipe.errors import ConfigError

MANIFEST = ".tritonpipe.json"
_CONFIG = "config.pbtxt"

Hashes = dict[str, list[str]]


@dataclass(frozen=True)
class Change:
    path: str
    old: bytes | None
    new: bytes | None
    destroys: bool
    """Whether `old` is someone's own work."""

    @property
    def model(self) -> str:
        return self.path.partition("/")[0]

    def diff(self) -> str:
        old, new = ((data or b"").decode(errors="replace") for data in (self.old, self.new))
        names = (f"{self.path} (on disk)", f"{self.path} (rendered)")
        lines = difflib.unified_diff(old.splitlines(), new.splitlines(), *names, n=1, lineterm="")
        return "\n".join(lines) or f"{self.path} (an empty file)"


def pending_changes(files: Mapping[str, bytes], folder: Path) -> list[Change]:
    written = _read_manifest(folder)
    changes = []
    for path in sorted({*files, *written}):
        target = _inside(folder, path)
        old, new = target.read_bytes() if target.exists() else None, files.get(path)
        if old is None or new is None or _hash(old) != _hash(new):
            ours = old is None or _hash(old) in written.get(path, ())
            changes += [Change(path, old, new, destroys=not ours)] if old != new else []
    return changes


def write(files: Mapping[str, bytes], folder: Path, *, force: bool = False) -> list[Change]:
    """Apply the pending changes, in an order that keeps the repository loadable throughout."""
    changes = pending_changes(files, folder)
    if not force and (conflicts := [change for change in changes if change.destroys]):
        raise ConfigError(
            "\n".join(change.diff() for change in conflicts)
            + f"\nNothing was written: that would undo edits in {folder}. "
            "Move them into the spec, or overwrite them with --force."
        )
    folder.mkdir(parents=True, exist_ok=True)
    final: Hashes = {path: [_hash(data)] for path, data in files.items()}
    # Until all is done, both the old and the new version of a file count as ours.
    before = _read_manifest(folder)
    _write_manifest(folder, {p: before.get(p, []) + final.get(p, []) for p in before | final})

    # `files` lists members before the ensembles that need them, and so did the last manifest.
    models = dict.fromkeys(path.partition("/")[0] for path in (*files, *reversed(before)))
    for model in models:
        _apply(folder, model, [change for change in changes if change.model == model])
    _write_manifest(folder, final)
    return changes


def _apply(folder: Path, model: str, changes: list[Change]) -> None:
    """Triton takes any folder for a model, so one appears and disappears whole, by a rename."""
    home, aside = folder / model, folder.resolve().with_name(f".{folder.resolve().name}.partial")
    removed = {folder / change.path for change in changes if change.new is None}
    if home / _CONFIG in removed and _own_files(home) <= removed:
        shutil.rmtree(_moved(home, aside))
    elif changes and not home.exists():
        shutil.rmtree(aside, ignore_errors=True)
        staging = aside if _can_stage(aside, folder) else home
        for change in changes:
            _replace(staging / change.path.partition("/")[2], change.new or b"")
        staging.rename(home)
    else:
        # New files first and old ones last, so that the config never names a missing file.
        for change in sorted(changes, key=lambda c: (c.new is None, c.path.endswith(_CONFIG))):
            if change.new is None:
                _remove(folder / change.path, folder)
            else:
                _replace(folder / change.path, change.new)


def _own_files(home: Path) -> set[Path]:
    return {path for path in home.rglob("*") if not path.is_dir() and path.suffix != ".pyc"}


def _can_stage(aside: Path, folder: Path) -> bool:
    """Not where the folder is a mount of its own, or its parent is read-only."""
    with suppress(OSError):
        if aside.parent.stat().st_dev == folder.stat().st_dev:
            aside.mkdir()
            return True
    return False


def _moved(home: Path, aside: Path) -> Path:
    shutil.rmtree(aside, ignore_errors=True)
    with suppress(OSError):
        return home.rename(aside)
    return home


def _replace(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    partial.unlink(missing_ok=True)
    partial.write_bytes(data)
    partial.replace(path)


def _remove(path: Path, folder: Path) -> None:
    path.unlink()
    for parent in path.parents:
        if parent == folder or any(parent.iterdir()):
            break
        parent.rmdir()


def _inside(folder: Path, path: str) -> Path:
    if not (folder / path).parent.resolve().is_relative_to(folder.resolve()):
        raise ConfigError(f"{folder / path} leads outside {folder}, where nothing is ever written")
    return folder / path


def _hash(data: bytes) -> str:
    # git on Windows may change line ends, which is no edit.
    return hashlib.sha256(data.replace(b"\r\n", b"\n")).hexdigest()[:16]


def _read_manifest(folder: Path) -> Hashes:
    try:
        listed = json.loads((folder / MANIFEST).read_bytes())["files"]
        return {path: hashes.split() for path, hashes in listed.items()}
    except (FileNotFoundError, ValueError, LookupError, TypeError, AttributeError):
        return {}  # With no record, every file that differs counts as someone's own.


def _write_manifest(folder: Path, hashes: Hashes) -> None:
    listed = {path: " ".join(dict.fromkeys(values)) for path, values in hashes.items()}
    data = (json.dumps({"version": 1, "files": listed}, indent=2) + "\n").encode()
    if not (folder / MANIFEST).exists() or (folder / MANIFEST).read_bytes() != data:
        _replace(folder / MANIFEST, data)
