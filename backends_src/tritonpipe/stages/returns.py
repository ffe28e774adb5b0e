"""What a custom step's function returns, held against what the step declared."""

from collections.abc import Mapping, Sequence
from dataclasses import is_dataclass
from typing import Any

import numpy as np

from tritonpipe.contract import tensors as t
from tritonpipe.contract.results import to_json
from tritonpipe.contract.settings import StepSettings
from tritonpipe.contract.tensors import Array, numpy_type
from tritonpipe.contract.values import quoted, unknown
from tritonpipe.errors import ConfigError, ModelError
from tritonpipe.stages.rows import padded
from tritonpipe.stages.stage import Reply, Request
from tritonpipe.tasks import TASKS
from tritonpipe.tasks.task import MALFORMED, Task, json_outputs

_FILLS = {t.CLASS_IDS.name: -1}


class Returns:
    def __init__(self, settings: StepSettings, declared: Sequence[t.Tensor]) -> None:
        """A declared tensor that the function does not give is a typed form of its JSON."""
        self._names, self._tensors = settings.outputs, {tensor.name: tensor for tensor in declared}
        self._task = TASKS.get(settings.task or "")
        for name in self._names:
            if name not in self._tensors:
                raise ConfigError(unknown("output", name, self._tensors))

    def checked(self, result: Any, request: Request) -> Reply:
        """One item's row of each output."""
        given = self._by_name(result)
        values = {name: given.get(name.lower()) for name in self._names}
        tensors = dict(self._tensors)
        if (picture := values.get(t.IMAGE.name)) is not None:
            from tritonpipe.stages.step_pictures import as_file, as_pixels

            # Only the form that goes on is worth its encoding or decoding.
            for form, convert in ((t.IMAGE, as_file), (t.PIXELS, as_pixels)):
                if request.asks_for(form):
                    values[form.name] = convert(picture)
                else:
                    tensors.pop(form.name, None)
        rows = {name: _row(values[name], tensors[name]) for name in values if name in tensors}
        forms = _typed_forms(rows, self._task)
        others = (tensor for name, tensor in tensors.items() if name not in rows)
        return rows | {tensor.name: _row(forms.get(tensor), tensor) for tensor in others}

    def packed(self, items: Sequence[Reply]) -> Reply:
        return {
            name: padded(
                [item[name] for item in items],
                row.dtype,
                b"" if row.dtype == object else _FILLS.get(name, 0),
            )
            for name, row in items[0].items()
        }

    def _by_name(self, result: Any) -> dict[str, Any]:
        names = [name.lower() for name in self._names]
        result = result._asdict() if hasattr(result, "_asdict") else result
        if isinstance(result, Mapping):
            given = {str(name).lower(): value for name, value in result.items()}
            extra = [str(name) for name in result if str(name).lower() not in names]
            if extra and given.keys() >= {*names}:
                raise ModelError(f"output {quoted(extra[0])} was produced but is not declared")
            return given
        if len(names) == 1 or result is None:
            return {names[0]: result}
        if not isinstance(result, tuple) or len(result) > len(names):
            raise ModelError(f"expected a dict or a tuple of {', '.join(self._names)}")
        return dict(zip(names, result, strict=False))


def _row(value: Any, tensor: t.Tensor) -> Array:
    if value is None:
        raise ModelError(f"output {tensor.name} is declared but was not produced")
    try:
        row = _texts(value, tensor) if tensor.datatype == "BYTES" else _numbers(value, tensor)
    except (TypeError, ValueError) as error:
        came = str(error)
    else:
        if row.shape == (0,) and tensor.dims[0] == -1:
            row = row.reshape([max(size, 0) for size in tensor.dims])
        sizes = zip(tensor.dims, row.shape, strict=False)
        if row.ndim == len(tensor.dims) and all(size in (-1, real) for size, real in sizes):
            return row
        came = f"shape {list(row.shape)}"
    declared = f"{tensor.datatype} {list(tensor.dims)}"
    raise ModelError(f"output {tensor.name} is declared {declared}, but came as {came}")


def _numbers(value: Any, tensor: t.Tensor) -> Array:
    given, wanted = np.atleast_1d(np.asarray(value)), numpy_type(tensor.datatype)
    allowed = {"b": "b", "i": "biu", "u": "biu", "f": "biuf"}[wanted.kind]
    if given.size and given.dtype.kind not in allowed:
        raise TypeError(given.dtype.name if given.dtype.kind in "iuf" else type(value).__name__)
    row: Array = given.astype(wanted)
    if wanted.kind in "iu" and (row != given).any():
        raise ValueError("a number out of its range")
    return row


def _texts(value: Any, tensor: t.Tensor) -> Array:
    cells = np.atleast_1d(np.array(value, object))
    return np.array([_encoded(cell) for cell in cells.flat], object).reshape(cells.shape)


def _encoded(value: Any) -> bytes:
    value = to_json(value) if is_dataclass(value) else value
    if not isinstance(value, str | bytes):
        raise TypeError(type(value).__name__)
    return value.encode() if isinstance(value, str) else value


def _typed_forms(rows: Reply, task: type[Task] | None) -> dict[t.Tensor, Any]:
    for name, kind in json_outputs(task).items():
        if name in rows:
            try:
                result = kind.read(rows[name][0], task)
                owner = task if task and type(result) is task.result else None
                owner = owner or next(its for its in kind.tasks if type(result) is its.result)
                return owner.typed_forms(result)
            except MALFORMED as error:
                raise ModelError(f"its result is not of the pipeline's own form: {error}") from None
    return {}
