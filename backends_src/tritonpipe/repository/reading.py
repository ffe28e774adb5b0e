"""Reads any Triton model repository from disk."""

import ast
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from google.protobuf import text_format

from tritonpipe.contract.settings import STAGE_SETTINGS, Settings
from tritonpipe.errors import ConfigError, blame
from tritonpipe.repository.protobuf import Config, pb
from tritonpipe.tasks.text import text_tasks

CONFIG = "config.pbtxt"
DEFAULT_REPOSITORY = Path("model_repository")


@dataclass(frozen=True)
class StoredModel:
    folder: Path
    config: Config

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def members(self) -> list[str]:
        return [step.model_name for step in self.config.ensemble_scheduling.step]

    @cached_property
    def stage(self) -> str | None:
        """Which of our stages its `model.py` imports, if any."""
        for path in self.folder.glob("*/model.py"):
            with suppress(SyntaxError, ValueError, OSError):
                for node in ast.parse(path.read_bytes()).body:
                    module = (node.module or "") if isinstance(node, ast.ImportFrom) else ""
                    package, _, stage = module.rpartition(".")
                    if package == "tritonpipe.stages" and stage in STAGE_SETTINGS:
                        return stage
        return None

    @property
    def parameters(self) -> dict[str, str]:
        return {key: value.string_value for key, value in self.config.parameters.items()}

    def settings(self) -> Settings | None:
        if not self.stage:
            return None
        with blame(str(self.folder / CONFIG)):
            return settings_type(self.stage, self.parameters).from_parameters(self.parameters)


def settings_type(stage: str, parameters: Mapping[str, str]) -> type[Settings]:
    """A text pipeline's stages take their task's settings. Other stages have their own."""
    task = text_tasks().get(parameters.get("task", "").lower())
    return (task and task.stage_settings().get(stage)) or STAGE_SETTINGS[stage]


def model_folders(repository: Path) -> list[Path]:
    if not repository.is_dir():
        raise ConfigError(f"{repository} is not a folder")
    folders = sorted(p for p in repository.iterdir() if p.is_dir() and not p.name.startswith("."))
    if not folders or (repository / CONFIG).is_file():
        raise ConfigError(f"{repository} is not a model repository: a folder of models' folders")
    return folders


def read_model(folder: Path) -> StoredModel:
    """A model with no config gets an empty one, as Triton would complete it."""
    path, config = folder / CONFIG, pb.ModelConfig()
    try:
        # Triton takes any bytes in a comment.
        text = path.read_bytes().decode("utf-8-sig", "replace") if path.exists() else ""
        text_format.Parse(text, config)
    except text_format.ParseError as error:
        raise ConfigError(f"{path}:{error}") from None
    return StoredModel(folder, config)


def read_repository(repository: Path) -> dict[str, StoredModel]:
    return {folder.name: read_model(folder) for folder in model_folders(repository)}


def with_members(names: Iterable[str], models: Mapping[str, StoredModel]) -> list[StoredModel]:
    """The named models and all that they need, members before their ensembles."""
    found: dict[str, StoredModel] = {}

    def visit(name: str, path: frozenset[str]) -> None:
        if name in models and name not in found and name not in path:
            for member in models[name].members:
                visit(member, path | {name})
            found[name] = models[name]

    for name in names:
        visit(name, frozenset())
    return list(found.values())
