"""Writes rendered files to a folder, without overwriting or removing anyone else's work."""

import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from google.protobuf import text_format

from tritonpipe.errors import ConfigError
from tritonpipe.repository.changes import (
    MANIFEST,
    Change,
    Hashes,
    file_hash,
    files_in,
    manifest_bytes,
    on_disk,
    pending_changes,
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
    _remove_partial(folder, before, models)

    # Until all is done, both the old and the new version of a file count as ours.
    _write_manifest(
        folder, {path: before.get(path, []) + final.get(path, []) for path in before | final}
    )
    order = _safe_order(models, changes)
    try:
        _apply_all(folder, changes, order)
    except BaseException:
        with suppress(OSError):
            _remove_partial(folder, before | final, order)
            undo = [Change(c.path, on_disk(folder, c.path), c.old) for c in changes]
            _apply_all(folder, [c for c in undo if c.old != c.new], order[::-1])
        raise
    _write_manifest(folder, final)
    return changes


def _remove_partial(folder: Path, written: Hashes, models: list[str]) -> None:
    """Remove the partial files that a killed run left."""
    for path in written:
        (folder / f"{path}{_PARTIAL}").unlink(missing_ok=True)
    for model_folder in (folder / model for model in models):
        if model_folder.resolve().parent == folder.resolve():
            shutil.rmtree(model_folder / _PARTIAL, ignore_errors=True)


def _safe_order(models: list[str], changes: list[Change]) -> list[str]:
    """An order of models that keeps the repository valid if the process is killed, if any does."""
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
    model_folders = [folder / model for model in order]
    for model_folder in model_folders:
        _apply(
            model_folder,
            [change for change in changes if change.model == model_folder.name],
            model_folders,
        )


def _apply(model_folder: Path, changes: list[Change], ours: list[Path]) -> None:
    """Write one model. Triton loads any folder, so a model is added or removed by one rename."""
    folder = model_folder.parent
    removed = {folder / change.path for change in changes if change.new is None}
    if (
        model_folder / CONFIG in removed
        and files_in(model_folder) <= removed
        and not model_folder.is_symlink()
    ):
        shutil.rmtree(model_folder.rename(_staging_folder(model_folder, ours)))
    elif changes and not model_folder.exists():
        staging = _staging_folder(model_folder, ours)
        for change in changes:
            _replace(staging / change.path.partition("/")[2], change.new or b"")
        staging.rename(model_folder)
    else:
        # New files first and old ones last, so that the config never names a missing file.
        for change in sorted(changes, key=lambda c: (c.new is None, c.is_config)):
            if change.new is None:
                _remove(folder / change.path, folder)
            else:
                _replace(folder / change.path, change.new)


def _staging_folder(model_folder: Path, ours: list[Path]) -> Path:
    """A staging folder inside another model, where Triton ignores it.

    With no other model there is nothing to break, so the model's own folder is used.
    """
    hosts = (other for other in ours if other != model_folder and (other / CONFIG).exists())
    if (host := next(hosts, None)) is None:
        return model_folder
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


def _write_manifest(folder: Path, hashes: Hashes) -> None:
    if on_disk(folder, MANIFEST) != (data := manifest_bytes(hashes)):
        _replace(folder / MANIFEST, data)
