"""Chooses which local weights to mount in a container, leaving out the rest of the project."""

import os
import posixpath
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from tritonpipe.contract.container_image import MODELS_PATH
from tritonpipe.contract.settings import ModelSettings
from tritonpipe.models.sources import ROOT_VARIABLE, is_local
from tritonpipe.repository.reading import read_repository


def weight_mounts(repository: Path, root: Path) -> dict[str, Path]:
    """Maps each path in the container to the file or folder of `root` that is mounted there.

    `root` is mounted whole only if the user chose it as the models' folder. Otherwise it is the
    project's folder, which holds secrets such as `.env`. Then the container gets just the entries
    that the repository's model paths begin with: `runs` for `runs/3/best.onnx`.
    """
    root = root.resolve()
    if os.environ.get(ROOT_VARIABLE):
        return {MODELS_PATH: root}
    entries = {
        entry for name in _local_paths(repository, root) for entry in _top_level_entries(name, root)
    }
    return {f"{MODELS_PATH}/{entry}": (root / entry).resolve() for entry in sorted(entries)}


def _local_paths(repository: Path, root: Path) -> Iterator[str]:
    for model in read_repository(repository).values():
        settings = model.settings()
        if isinstance(settings, ModelSettings) and is_local(settings.model, root):
            yield settings.model
        if weights := getattr(settings, "weights", None):
            yield weights


def _top_level_entries(name: str, root: Path) -> set[str]:
    """The top-level entries of `root` that the model path `name` needs.

    Empty if the path is missing or outside `root`; the server in the container reports that.
    """
    inside = PurePosixPath(posixpath.normpath(posixpath.join(MODELS_PATH, name)))
    if not inside.is_relative_to(MODELS_PATH):
        return set()
    path = root / inside.relative_to(MODELS_PATH)
    if not path.exists():
        return set()
    if path.is_dir():
        needed = [file for file in path.iterdir() if file.is_file() and file.name[0] != "."]
    else:
        # An ONNX file may keep its weights beside it, as in `yolo.onnx.data` or `yolo.onnx_data`.
        needed = [file for file in path.parent.iterdir() if file.name.startswith(f"{path.stem}.")]
    # A symlink into another part of the project needs that part mounted too.
    needed += [file.resolve() for file in needed]
    return {
        file.relative_to(root).parts[0] for file in needed if root in file.parents and file.exists()
    }
