"""Resolves a model's name (a path, a hub id or a torchvision name) to its files."""

import json
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from tritonpipe.contract.container_image import MODELS_PATH
from tritonpipe.contract.settings import Activation, ModelSettings
from tritonpipe.errors import ModelError
from tritonpipe.models import hub

ROOT_VARIABLE = "TRITONPIPE_MODELS"
TORCHVISION = "torchvision:"

Kind = Literal["transformers", "torchvision", "tflite", "tflite-ssd", "onnx", "pt2", "torchscript"]
"""A `.tflite` file becomes `tflite-ssd` once it is known that torch can run it."""

_KIND_BY_SUFFIX: dict[str, Kind] = {
    ".tflite": "tflite",
    ".onnx": "onnx",
    ".pt2": "pt2",
    ".pt": "torchscript",
    ".pth": "torchscript",
    ".ts": "torchscript",
    ".jit": "torchscript",
    ".torchscript": "torchscript",
}
_HUB_ID = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*", re.ASCII)


@dataclass(frozen=True)
class ModelSource:
    kind: Kind
    path: Path
    """The file or folder; for torchvision, just the architecture's name."""


def models_root(default: Path) -> Path:
    """The folder that the paths of local models are relative to."""
    return Path(os.environ.get(ROOT_VARIABLE) or default).absolute()


def is_local(name: str, root: Path) -> bool:
    """Whether a model's name stands for a file or folder, rather than for a download."""
    if name.startswith(TORCHVISION):
        return False
    is_file = Path(name).suffix.lower() in _KIND_BY_SUFFIX
    return is_file or (root / name).exists() or not _HUB_ID.fullmatch(name)


def locate(model: ModelSettings, root: Path, *, weights: bool = False) -> ModelSource:
    """Find a model, downloading it if need be: its small files, or with `weights` all of it."""
    name = model.model
    if name.startswith(TORCHVISION):
        return ModelSource("torchvision", Path(name.removeprefix(TORCHVISION)))
    path = root / name
    kind = _KIND_BY_SUFFIX.get(path.suffix.lower())
    if path.is_dir():
        if not any((path / name).is_file() for name in ("config.json", "modules.json")):
            raise ModelError(f"{path} has no config.json, so it is not a transformers folder")
        return ModelSource("transformers", path)
    if kind is None and path.exists():
        raise ModelError(f"expected a file that ends in one of {', '.join(_KIND_BY_SUFFIX)}")
    if not is_local(name, root):
        return ModelSource("transformers", hub.snapshot(name, model.revision, weights=weights))
    return ModelSource(kind or "transformers", existing(root, name))


def existing(root: Path, name: str) -> Path:
    if not (root / name).exists():
        in_image = "; Compose mounts only the weights/ folder" if root == Path(MODELS_PATH) else ""
        raise ModelError(
            f"{root / name} does not exist; local models are named from the spec's folder, "
            f"or from {ROOT_VARIABLE} if that is set{in_image}"
        )
    return root / name


def read_json(path: Path) -> dict[str, Any]:
    """Read a JSON object from a transformers folder; empty if the file is missing."""
    try:
        data = json.loads(path.read_bytes()) if path.exists() else {}
    except ValueError as error:
        raise ModelError(f"{path} is not valid JSON: {error}") from error
    if not isinstance(data, dict):
        raise ModelError(f"{path} does not hold a JSON object")
    return data


def config_labels(config: dict[str, Any]) -> tuple[str, ...]:
    """The labels in a transformers `config.json`, with transformers' own defaults."""
    names = config.get("id2label") or {}
    count = len(names) or config.get("num_labels", 2)
    return tuple(str(names.get(str(index), f"LABEL_{index}")) for index in range(count))


def config_activation(config: dict[str, Any], label_count: int) -> Activation:
    """The activation that transformers' classification pipelines would choose."""
    if config.get("problem_type") == "regression":
        return "none"
    independent = config.get("problem_type") == "multi_label_classification" or label_count == 1
    return "sigmoid" if independent else "softmax"
