"""Runs any stage in a plain unit test, with no server.

clean = load_stage("sentiment_clean", "pipelines.yaml")
assert clean(TEXT=["<b>Good</b>"])["TEXT"][0, 0] == b"Good"
"""

import os
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import is_dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from tritonpipe.contract.results import to_json
from tritonpipe.contract.tensors import Array, Tensor, numpy_type
from tritonpipe.contract.values import unknown
from tritonpipe.errors import ConfigError, InvalidInput, TritonpipeError
from tritonpipe.repository.blueprint import class_name
from tritonpipe.repository.protobuf import datatype_name
from tritonpipe.repository.reading import StoredModel, read_repository
from tritonpipe.repository.render import render
from tritonpipe.repository.spec_file import DEFAULT_NAME, find_spec
from tritonpipe.repository.writing import write
from tritonpipe.stages.stage import Context, Reply, Request, execute

__all__ = ["LoadedStage", "load_stage"]

Inputs = Mapping[str, Any]
"""By name, a list or an array with one entry for each item."""


class LoadedStage:
    """Call it with a request's inputs. It answers and raises as the served stage would."""

    def __init__(self, model: StoredModel, root: Path) -> None:
        config, first = model.config, 0 if model.config.max_batch_size else 1
        inputs, outputs = (
            tuple(
                Tensor(e.name, datatype_name(e.data_type), (*e.dims[first:],), _optional(e))
                for e in entries
            )
            for entries in (config.input, config.output)
        )
        self._context = Context(model.folder, model.parameters, inputs, outputs, root=root)
        module = import_module(f"tritonpipe.stages.{model.stage}")
        self._stage = getattr(module, class_name(str(model.stage)))(self._context)

    def __call__(self, parameters: Mapping[str, object] | None = None, /, **inputs: Any) -> Reply:
        [result] = self.batch([inputs], parameters)
        if isinstance(result, TritonpipeError):
            raise result
        return result

    def batch(
        self, requests: Sequence[Inputs], parameters: Mapping[str, object] | None = None
    ) -> list[Reply | TritonpipeError]:
        """Requests that Triton hands over together. Each gets its outputs, or its own error."""
        unpacked = [Request(self._arrays(inputs), parameters or {}) for inputs in requests]
        return execute(self._stage, unpacked, self._context.outputs)

    def _arrays(self, inputs: Inputs) -> dict[str, Array]:
        """Refuses what Triton would not let through to the stage."""
        declared = {tensor.name: tensor for tensor in self._context.inputs}
        for name in inputs.keys() - declared:
            raise InvalidInput(unknown("input", name, declared))
        for name, tensor in declared.items():
            if name not in inputs and not tensor.optional:
                raise InvalidInput(f"input {name} is missing")
        arrays = {name: _array(value, declared[name]) for name, value in inputs.items()}
        if len(counts := {len(array) for array in arrays.values()}) != 1 or 0 in counts:
            raise InvalidInput("expected the same number of items in each input, and at least one")
        return arrays


def load_stage(name: str, source: str | os.PathLike[str] = DEFAULT_NAME) -> LoadedStage:
    """The model `name` of a spec or of a model repository, loaded on the CPU."""
    path = Path(source)
    if path.is_dir() and not (path / DEFAULT_NAME).exists():
        return _load(name, path, path.resolve().parent)
    spec = find_spec(path)
    with tempfile.TemporaryDirectory() as scratch:
        write(render(spec), repository := Path(scratch) / "models")
        return _load(name, repository, spec.folder)


def _load(name: str, repository: Path, root: Path) -> LoadedStage:
    models = read_repository(repository)
    stages = [model.name for model in models.values() if model.stage]
    if name not in stages:
        raise ConfigError(f"{unknown('stage', name, stages)} (there are: {', '.join(stages)})")
    return LoadedStage(models[name], root)


def _optional(entry: Any) -> bool:
    return bool(getattr(entry, "optional", False))


def _array(value: Any, tensor: Tensor) -> Array:
    array = np.array(value, numpy_type(tensor.datatype), ndmin=1)
    if tensor.datatype == "BYTES":
        cells = (to_json(cell) if is_dataclass(cell) else cell for cell in array.flat)
        encoded = [cell.encode() if isinstance(cell, str) else cell for cell in cells]
        array = np.array(encoded, object).reshape(array.shape)
    if tensor.dims == (1,) and array.ndim == 1:
        array = array[:, None]
    sizes = zip(tensor.dims, array.shape[1:], strict=False)
    if array.ndim != len(tensor.dims) + 1 or any(size not in (-1, real) for size, real in sizes):
        shapes = f"{[-1, *tensor.dims]}, got {list(array.shape)}"
        raise InvalidInput(f"input {tensor.name}: expected the shape {shapes}")
    return array
