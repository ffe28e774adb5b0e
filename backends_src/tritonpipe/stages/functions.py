"""Loads and calls the Python functions that users add to a pipeline."""

import importlib
import importlib.util
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from tritonpipe.contract.activity import time_limit
from tritonpipe.errors import ConfigError, InvalidInput, ModelError


def load_function(reference: str, folder: Path) -> Callable[..., Any]:
    """`file.py:function`, with the file named from `folder`, or `module:function`."""
    place, _, name = reference.rpartition(":")
    try:
        module = (
            _from_file(folder / place) if place.endswith(".py") else importlib.import_module(place)
        )
    except Exception as error:
        raise ConfigError(f"can't import {place}: {type(error).__name__}: {error}") from error
    function: Callable[..., Any] | None = getattr(module, name, None)
    if function is None or not callable(function):
        raise ConfigError(f"{place} has no function {name}")
    return function


def _from_file(path: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location(f"tritonpipe_user_{path.stem}", path)
    if spec is None or spec.loader is None:
        raise ImportError("not a Python file")
    sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@contextmanager
def users_code(name: str, timeout: float | None) -> Iterator[None]:
    """Whatever goes wrong inside is reported under the function's name."""
    try:
        with time_limit(timeout):
            yield
    except InvalidInput as error:
        raise InvalidInput(f"{name}: {error}") from error
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.name == name.rpartition(":")[2]]
        where = f" at line {lines[-1]}" if lines else ""
        raise ModelError(f"{name} raised {type(error).__name__}{where}: {error}") from error
