"""How a folder differs from rendered files, and whose work the difference is."""

import difflib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from tritonpipe.errors import ConfigError
from tritonpipe.repository.manifest import file_hash, read_manifest
from tritonpipe.repository.reading import CONFIG


@dataclass(frozen=True)
class Change:
    path: str
    old: bytes | None
    new: bytes | None
    destroys: bool = False
    """Whether `old`, or the model that it belongs to, is someone's own work."""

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
            # Someone's model that Triton completes has no config to collide with ours.
            home = (folder / path).parent
            is_new_config = path.endswith(f"/{CONFIG}") and path not in written
            destroys = is_new_config and not files_in(home) <= {folder / own for own in files}
        changes.append(Change(path, old, new, destroys))
    return changes


def on_disk(folder: Path, path: str) -> bytes | None:
    target = folder / path
    if not target.parent.resolve().is_relative_to(folder.resolve()):
        raise ConfigError(f"{target} leads outside {folder}, where nothing is ever written")
    return target.read_bytes() if target.exists() else None


def files_in(home: Path) -> set[Path]:
    """Less what Python leaves behind. A link counts as a file."""
    found = (path for path in home.rglob("*") if path.is_symlink() or not path.is_dir())
    return {path for path in found if path.parent.name != "__pycache__"}
