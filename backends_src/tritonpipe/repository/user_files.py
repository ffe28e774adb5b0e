"""The files that a spec names: small ones are copied into the repository, weights stay outside."""

import ast
import os
import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from tritonpipe.contract.settings import AUTO
from tritonpipe.contract.values import unknown
from tritonpipe.errors import ConfigError, blame
from tritonpipe.models.sources import models_root
from tritonpipe.textfile import read_text
from tritonpipe.vision.label_file import BUILT_IN, parse_labels


@dataclass(frozen=True)
class Copied:
    setting: str | None
    """The value for the stage's config, with any path relative to the model's folder."""
    files: dict[str, bytes] = field(default_factory=dict)


def copy_labels(labels: str | None, folder: Path) -> Copied:
    if labels is None or labels.lower() in BUILT_IN:
        return Copied(labels and labels.lower())
    path = folder / _expanded(labels)
    text = read_text(path)
    with blame(str(path)):
        parse_labels(text)
    suffix = path.suffix.lower() if re.fullmatch(r"\.[A-Za-z]+", path.suffix) else ".txt"
    return Copied(f"labels{suffix}", {f"labels{suffix}": text.encode()})


def copy_function(reference: str, folder: Path) -> Copied:
    path, function = _split(reference, folder)
    if path is None:
        return Copied(reference)
    code = read_text(path)
    defined = _functions(code, path)
    # A function may also be imported or assigned, so refuse only a name that appears nowhere.
    if function not in re.findall(r"\w+", code) and "import *" not in code:
        raise ConfigError(f"{path}: {unknown('function', function, defined)}")
    # Not beside model.py: that folder is on the import path, where a file could hide a library.
    copy = f"1/user/{path.stem}.py"
    return Copied(f"{copy}:{function}", {copy: code.encode()})


def parameter_names(reference: str, folder: Path) -> list[str]:
    """The function's required positional parameters, read from its source without running it."""
    path, function = _split(reference, folder)
    if path is None or (found := _functions(read_text(path), path).get(function)) is None:
        return []
    names = [argument.arg for argument in (*found.args.posonlyargs, *found.args.args)]
    return names[: len(names) - len(found.args.defaults)]


def _split(reference: str, folder: Path) -> tuple[Path | None, str]:
    """Split `FILE.py:FUNCTION`. The path is None for a function of an installed module."""
    place, _, function = reference.rpartition(":")
    return folder / _expanded(place) if place.lower().endswith(".py") else None, function


def _functions(code: str, path: Path) -> dict[str, ast.FunctionDef]:
    try:
        tree = ast.parse(code)
    except SyntaxError as error:
        raise ConfigError(f"{path}:{error.lineno}: {error.msg}") from None
    return {node.name: node for node in tree.body if isinstance(node, ast.FunctionDef)}


def _expanded(name: str) -> Path:
    """Expand `~`, unless it names no user, in which case it is part of the file's name."""
    with suppress(RuntimeError):
        return Path(name).expanduser()
    return Path(name)


def portable(model: str, folder: Path) -> str:
    """A model's name, with an absolute path made relative to the models' folder."""
    path = _expanded(model)
    if not path.is_absolute():
        return f"./{model}" if model == AUTO else model
    relative = os.path.relpath(path, models_root(default=folder))
    return relative if relative.startswith(".") else f"./{relative}"
