"""Compares a folder with rendered files, and tells which changes would destroy a user's work.

A rendered repository has a manifest with the hash of every file that was written. That tells a
stale file, which may be replaced or removed, from an edited or a foreign one.
"""

import difflib
import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from tritonpipe.errors import ConfigError
from tritonpipe.repository.reading import CONFIG

MANIFEST = ".tritonpipe.json"

Hashes = dict[str, list[str]]


@dataclass(frozen=True)
class Change:
    path: str
    old: bytes | None
    new: bytes | None
    destroys: bool = False
    """Whether `old`, or the model that it belongs to, was written or edited by a user."""

    @property
    def model(self) -> str:
        return self.path.partition("/")[0]

    @property
    def is_config(self) -> bool:
        return self.path == f"{self.model}/{CONFIG}"

    def diff(self) -> str:
        old, new = ((data or b"").decode(errors="replace") for data in (self.old, self.new))
        names = (f"{self.path} (on disk)", f"{self.path} (rendered)")
        lines = difflib.unified_diff(old.splitlines(), new.splitlines(), *names, n=1, lineterm="")
        return "\n".join(lines) or f"{self.path} (an empty file)"


def pending_changes(files: Mapping[str, bytes], folder: Path) -> list[Change]:
    written = read_manifest(folder)
    changes = []
    for path in sorted({*files, *written}):
        old, new = on_disk(folder, path), files.get(path)
        if old == new or (old and new and file_hash(old) == file_hash(new)):
            continue
        if old is not None:
            destroys = file_hash(old) not in written.get(path, ())
        else:
            # A user's model may have no config (Triton completes it), so look for any other file.
            model_folder = (folder / path).parent
            is_new_config = path.endswith(f"/{CONFIG}") and path not in written
            destroys = is_new_config and not files_in(model_folder) <= {
                folder / own for own in files
            }
        changes.append(Change(path, old, new, destroys))
    return changes


def file_hash(data: bytes) -> str:
    # git on Windows may change line ends, which is no edit.
    return hashlib.sha256(data.replace(b"\r\n", b"\n")).hexdigest()[:16]


def read_manifest(folder: Path) -> Hashes:
    try:
        listed = json.loads((folder / MANIFEST).read_bytes())["files"]
        return {path: hashes.split() for path, hashes in listed.items()}
    except (FileNotFoundError, ValueError, LookupError, TypeError, AttributeError):
        return {}  # With no manifest, every file that differs counts as a user's own.


def manifest_bytes(hashes: Hashes) -> bytes:
    listed = {path: " ".join(dict.fromkeys(values)) for path, values in hashes.items()}
    return (json.dumps({"version": 1, "files": listed}, indent=2) + "\n").encode()


def on_disk(folder: Path, path: str) -> bytes | None:
    target = folder / path
    if not target.parent.resolve().is_relative_to(folder.resolve()):
        raise ConfigError(f"{target} leads outside {folder}, where nothing is ever written")
    return target.read_bytes() if target.exists() else None


def files_in(model_folder: Path) -> set[Path]:
    """All files in a model's folder, except Python's bytecode. A symlink counts as a file."""
    found = (path for path in model_folder.rglob("*") if path.is_symlink() or not path.is_dir())
    return {path for path in found if path.parent.name != "__pycache__"}
