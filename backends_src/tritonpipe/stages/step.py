"""Any tensors in, any tensors out, by way of the user's function."""

import inspect
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any, get_args, get_origin

import numpy as np
from pydantic import TypeAdapter, ValidationError

from tritonpipe.contract.settings import StepSettings
from tritonpipe.contract.values import explain, unknown
from tritonpipe.errors import ConfigError, ModelError, blame
from tritonpipe.stages.arguments import Arguments
from tritonpipe.stages.functions import load_function, users_code
from tritonpipe.stages.returns import Returns
from tritonpipe.stages.stage import Context, Reply, Request, Stage


@dataclass(frozen=True)
class StepJob:
    request: Request
    items: Sequence[list[Any]] = ()
    """Each item's arguments, for a function that takes lists."""
    reply: Reply = field(default_factory=dict)
    """Any other has been called by now, so that one request's failure repeats no other's work."""


class Step(Stage[StepJob]):
    runs_users_code = True

    def __init__(self, context: Context) -> None:
        settings = StepSettings.from_parameters(context.parameters)
        self._function = load_function(settings.function, context.folder)
        self._name = f"step {Path(settings.function).name}"
        self._timeout = settings.timeout
        with blame(self._name):
            signature = _signature(self._function)
            self._options = _options(signature, settings.options)
            kinds = _annotations(signature, settings.inputs, self._options)
            self.batches_requests = all(get_origin(kind) is list for kind in kinds)
            kinds = [get_args(kind)[0] for kind in kinds] if self.batches_requests else kinds
            self._arguments = Arguments(settings, kinds, context.inputs)
            self._returns = Returns(settings, context.outputs)

    def prepare(self, request: Request) -> StepJob:
        items = self._arguments(request)
        if self.batches_requests:
            return StepJob(request, list(items))
        results = (self._call(item, f"item {index}: ") for index, item in enumerate(items))
        return StepJob(request, reply=self._reply(request, results))

    def run(self, jobs: Sequence[StepJob]) -> list[Reply]:
        if not self.batches_requests:
            return [job.reply for job in jobs]
        items = [item for job in jobs for item in job.items]
        results = self._call([list(column) for column in zip(*items, strict=True)], "", len(items))
        if not isinstance(results, list | tuple | np.ndarray):
            raise ModelError(f"{self._name} takes lists, so it must return a list")
        if len(results) != len(items):
            raise ModelError(f"{self._name} gave {len(results)} results for {len(items)} items")
        rest = iter(results)
        return [self._reply(job.request, islice(rest, len(job.items))) for job in jobs]

    def _call(self, arguments: Sequence[Any], place: str, items: int = 1) -> Any:
        with users_code(place + self._name, self._timeout and self._timeout * items):
            return self._function(*arguments, **self._options)

    def _reply(self, request: Request, results: Iterable[Any]) -> Reply:
        rows = []
        for index, result in enumerate(results):
            with blame(f"item {index}: {self._name}"):
                rows.append(self._returns.checked(result, request))
        return self._returns.packed(rows)


def _signature(function: Any) -> inspect.Signature:
    try:
        return inspect.signature(function, eval_str=True)
    except Exception as error:
        raise ConfigError(f"can't read its annotations: {error}") from error


def _options(signature: inspect.Signature, given: Mapping[str, Any]) -> dict[str, Any]:
    """The spec's values are text until the function's annotations say what they are."""
    options = {}
    for name, value in given.items():
        if (parameter := signature.parameters.get(name)) is None:
            raise ConfigError(unknown("option", name, signature.parameters))
        kind = parameter.annotation
        if kind is parameter.empty:
            kind = Any if parameter.default in (None, parameter.empty) else type(parameter.default)
        try:
            options[name] = TypeAdapter(kind).validate_python(value)
        except ValidationError as error:
            raise ConfigError(f"option {name}: {explain(error.errors()[0])}") from None
    return options


def _annotations(
    signature: inspect.Signature, inputs: Sequence[str], options: Mapping[str, Any]
) -> list[Any]:
    try:
        signature.bind(*inputs, **options)
    except TypeError as error:
        raise ConfigError(f"it can't be called with {', '.join(inputs)}: {error}") from None
    parameters = list(signature.parameters.values())
    # With *args, one annotation stands for all the rest.
    return [parameters[min(index, len(parameters) - 1)].annotation for index in range(len(inputs))]
