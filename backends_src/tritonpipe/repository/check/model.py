"""One model as the rules see it: its config, and what Triton would work out from its folder."""

import ast
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from tritonpipe.repository.reading import StoredModel

ENSEMBLE = "ensemble"


@dataclass(frozen=True)
class Backend:
    files: tuple[str, ...]
    platforms: tuple[str, ...] = ()


BACKENDS = {
    "tensorflow": Backend(
        ("model.savedmodel", "model.graphdef"), ("tensorflow_savedmodel", "tensorflow_graphdef")
    ),
    "tensorrt": Backend(("model.plan",), ("tensorrt_plan",)),
    "onnxruntime": Backend(("model.onnx",), ("onnxruntime_onnx",)),
    "openvino": Backend(("model.xml",)),
    "pytorch": Backend(("model.pt",), ("pytorch_libtorch", "torch_aoti")),
    "python": Backend(("model.py",)),
}
"""The backends that Triton infers from a file or platform, in the order that it tries them."""


class CheckedModel(StoredModel):
    @property
    def is_ensemble(self) -> bool:
        return bool(self.config.platform == ENSEMBLE or self.config.HasField("ensemble_scheduling"))

    @cached_property
    def subfolders(self) -> list[Path]:
        return sorted(path for path in self.folder.iterdir() if path.is_dir())

    @cached_property
    def versions(self) -> list[int]:
        """The version numbers. Triton reads a folder's leading digits, but skips a leading zero."""
        found = (re.match(r"0$|[1-9][0-9]{0,17}", path.name) for path in self.subfolders)
        return sorted({int(match[0]) for match in found if match})

    @cached_property
    def served(self) -> list[int]:
        if not self.config.HasField("version_policy"):
            return self.versions[-1:]
        policy = self.config.version_policy
        if policy.HasField("latest"):
            return self.versions[::-1][: policy.latest.num_versions]
        if policy.HasField("specific"):
            return [version for version in self.versions if version in policy.specific.versions]
        return self.versions

    @cached_property
    def backend(self) -> str:
        """The backend that Triton would use; empty if it can't tell."""
        config = self.config
        if config.backend or self.is_ensemble:
            return str(config.backend)
        unnamed = not (config.platform or config.default_model_filename)
        first = self.subfolders[:1] if unnamed else []
        for name, backend in BACKENDS.items():
            named = config.platform in backend.platforms
            present = any((folder / file).exists() for folder in first for file in backend.files)
            if named or present or config.default_model_filename in backend.files:
                return name
        return self.name.partition(".")[2] if unnamed else ""

    @cached_property
    def script(self) -> Path | None:
        """The newest version's Python file."""
        if self.backend != "python" or not self.served:
            return None
        name: str = self.config.default_model_filename or "model.py"
        return self.folder / str(max(self.served)) / name

    @cached_property
    def completed(self) -> bool:
        """Whether the backend may add tensors, types, shapes and a batch size to the config."""
        if self.is_ensemble or self.stage:
            return False
        if self.backend == "python":
            return _may_complete(self.script)
        if self.backend == "onnxruntime":
            return not (self.config.input and self.config.output)
        return self.backend != "pytorch" or bool(self.config.runtime)

    @property
    def batch(self) -> int | None:
        """The model's max_batch_size; None if the backend may yet choose one."""
        size = int(self.config.max_batch_size)
        return None if size <= 0 and self.completed else max(size, 0)


def _may_complete(script: Path | None) -> bool:
    with suppress(OSError, SyntaxError, ValueError, RecursionError):
        code = script.read_bytes() if script else b""
        for node in ast.parse(code).body:
            if isinstance(node, ast.ClassDef) and node.name == "TritonPythonModel":
                inherits = any(ast.unparse(base) != "object" for base in node.bases)
                return inherits or bool(node.decorator_list) or b"auto_complete_config" in code
    return True
