"""Brings a folder up to date with rendered files, and destroys nothing that it did not write."""

import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from google.protobuf import text_format

from tritonpipe.errors import ConfigError
from tritonpipe.repository.changes import Change, files_in, on_disk, pending_changes
from tritonpipe.repository.manifest import (
    MANIFEST,
    Hashes,
    file_hash,
    manifest_bytes,
    read_manifest,
)
from tritonpipe.repository.protobuf import Config, pb
from tritonpipe.repository.reading import CONFIG

_PARTIAL = "~partial"


def write(files: Mapping[str, bytes], folder: Path, *, force: bool = False) -> list[Change]:
    """Apply the pending changes: all of them, or none if it is interrupted or the disk is full."""
    changes = pending_changes(files, folder)
    if not force and (conflicts := [change for change in changes if change.destroys]):
        raise ConfigError(
            "\n".join(change.diff() for change in conflicts)
            + f"\nNothing was written: that would undo edits, or replace models, in {folder}. "
            "Move them into the spec, or overwrite them with --force."
        )
    folder.mkdir(parents=True, exist_ok=True)
    before = read_manifest(folder)
    final: Hashes = {path: [file_hash(data)] for path, data in files.items()}
    # `files` lists members before the ensembles that need them, and so did the last manifest.
    models = list(dict.fromkeys(path.partition("/")[0] for path in (*files, *reversed(before))))
    _sweep(folder, before, models)

    # Until all is done, both the old and the new version of a file count as ours.
    _record(folder, {path: before.get(path, []) + final.get(path, []) for path in before | final})
    order = _order(models, changes)
    try:
        _apply_all(folder, changes, order)
    except BaseException:
        with suppress(OSError):
            _sweep(folder, before | final, order)
            undo = [Change(c.path, on_disk(folder, c.path), c.old) for c in changes]
            _apply_all(folder, [c for c in undo if c.old != c.new], order[::-1])
        raise
    _record(folder, final)
    return changes


def _sweep(folder: Path, written: Hashes, models: list[str]) -> None:
    """Removes what a run that was killed left half written."""
    for path in written:
        (folder / f"{path}{_PARTIAL}").unlink(missing_ok=True)
    for home in (folder / model for model in models):
        if home.resolve().parent == folder.resolve():
            shutil.rmtree(home / _PARTIAL, ignore_errors=True)


def _order(models: list[str], changes: list[Change]) -> list[str]:
    """One that keeps the repository valid even if the process is killed, where there is one."""
    stages, shrunk = [], []
    for change in changes:
        if change.is_config and change.new is not None:
            old, new = _parsed(change.old), _parsed(change.new)
            if not new.HasField("ensemble_scheduling"):
                stages += [change.model] if change.old is None else []
            elif new.max_batch_size < old.max_batch_size:
                shrunk.append(change.model)
    # An ensemble's batch may never be larger than its members'.
    return list(dict.fromkeys([*stages, *sorted(shrunk, key=models.index, reverse=True), *models]))


def _parsed(data: bytes | None) -> Config:
    config = pb.ModelConfig()
    with suppress(text_format.ParseError):
        text_format.Parse((data or b"").decode(errors="replace"), config)
    return config


def _apply_all(folder: Path, changes: list[Change], order: list[str]) -> None:
    homes = [folder / model for model in order]
    for home in homes:
        _apply(home, [change for change in changes if change.model == home.name], homes)


def _apply(home: Path, changes: list[Change], ours: list[Path]) -> None:
    """Triton takes any folder for a model, so one appears and disappears whole, by a rename."""
    folder = home.parent
    removed = {folder / change.path for change in changes if change.new is None}
    if home / CONFIG in removed and files_in(home) <= removed and not home.is_symlink():
        shutil.rmtree(home.rename(_aside(home, ours)))
    elif changes and not home.exists():
        staging = _aside(home, ours)
        for change in changes:
            _replace(staging / change.path.partition("/")[2], change.new or b"")
        staging.rename(home)
    else:
        # New files first and old ones last, so that the config never names a missing file.
        for change in sorted(changes, key=lambda c: (c.new is None, c.is_config)):
            if change.new is None:
                _remove(folder / change.path, folder)
            else:
                _replace(folder / change.path, change.new)


def _aside(home: Path, ours: list[Path]) -> Path:
    """Inside another model, where Triton passes it over. With no other, nothing works yet."""
    hosts = (other for other in ours if other != home and (other / CONFIG).exists())
    if (host := next(hosts, None)) is None:
        return home
    shutil.rmtree(host / _PARTIAL, ignore_errors=True)
    return host / _PARTIAL


def _replace(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(path.name + _PARTIAL)
    partial.unlink(missing_ok=True)
    try:
        partial.write_bytes(data)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _remove(path: Path, folder: Path) -> None:
    path.unlink()
    for parent in path.parents:
        if parent == folder or parent.is_symlink() or any(parent.iterdir()):
            break
        parent.rmdir()


def _record(folder: Path, hashes: Hashes) -> None:
    if on_disk(folder, MANIFEST) != (data := manifest_bytes(hashes)):
        _replace(folder / MANIFEST, data)
