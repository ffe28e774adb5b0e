"""Finds a server and a pipeline for a client command, or starts a server for the run."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain
from pathlib import Path

import typer

from tritonpipe.cli.terminal import say
from tritonpipe.client.address import Address
from tritonpipe.client.client import DEFAULT_URL, Client, served_task
from tritonpipe.contract.values import unknown
from tritonpipe.errors import ConfigError, InvalidInput
from tritonpipe.tasks import TASKS
from tritonpipe.tasks.detection import pixels_model
from tritonpipe.tasks.task import PipelineKind, Task, kind_of, tensor_names

Tensors = Mapping[str, tuple[set[str], set[str]]]
"""By model, the names of its inputs and of its outputs."""


@contextmanager
def connect(
    kind: PipelineKind,
    url: str | None,
    spec: Path | None,
    model: str | None,
    api_key: str | None,
    or_else: Sequence[PipelineKind] = (),
    parameters: Sequence[str] = (),
    precision: str | None = None,
) -> Iterator[tuple[Client, str]]:
    """A client, and the name of the pipeline to call.

    One of a kind in `or_else` is taken if it is asked for, or if there is none of an earlier kind.
    One whose task does not take all of the request `parameters` is never taken.
    A `precision` replaces the spec's, so it always takes a private server.
    """
    kinds = (kind, *or_else)
    if url and spec:
        raise typer.BadParameter("give --url or --spec, not both")
    if url or (not spec and not precision and _answers(DEFAULT_URL)):
        model = asked_pipeline(model, url)
        with Client(url or DEFAULT_URL, api_key=api_key) as client:
            models = _served(kinds, client, model)
            models = _taking(parameters, models, partial(served_task, client), model)
            yield client, _choose(kinds, model, models)
    else:
        with _private(kinds, spec, model, parameters, precision) as connection:
            yield connection


def asked_pipeline(model: str | None, url: str | None) -> str | None:
    """The pipeline that --model names, or else the one that --url does."""
    try:
        in_url = Address.parse(url).pipeline if url else None
    except (InvalidInput, ValueError) as error:
        raise typer.BadParameter(str(error), param_hint="--url") from None
    return model or in_url


def _answers(url: str) -> bool:
    with Client(url, timeout=2) as client:
        return client.ready()


def _served(kinds: Sequence[PipelineKind], client: Client, model: str | None) -> Tensors:
    """The named model alone if it will do, which saves asking about every other."""
    names = client.models()
    if model and model in names:
        asked = tensor_names(client.metadata(model))
        if any(kind.met_by(*asked) for kind in kinds):
            return {model: asked}
    return {name: tensor_names(client.metadata(name)) for name in names}


def _taking(
    parameters: Sequence[str],
    models: Tensors,
    task_of: Callable[[str], type[Task] | None],
    asked: str | None,
) -> Tensors:
    """The pipelines that take these parameters. One of an unknown task does if it is asked for."""
    if not parameters:
        return models
    tasks = {
        name: it for name, it in TASKS.items() if it.options.model_fields.keys() >= {*parameters}
    }
    fitting = {
        name: tensors
        for name, tensors in models.items()
        if (task := task_of(name)) in tasks.values() or (task is None and name == asked)
    }
    if not fitting or (asked in models and asked not in fitting):
        whose = f"{asked} does not take" if asked in models else "no pipeline takes"
        flag = f"--{parameters[0].replace('_', '-')}"
        raise ConfigError(f"{whose} {flag}, which is for `task: {' or '.join(tasks)}`")
    return fitting


@contextmanager
def _private(
    kinds: Sequence[PipelineKind],
    path: Path | None,
    model: str | None,
    parameters: Sequence[str],
    precision: str | None,
) -> Iterator[tuple[Client, str]]:
    from tritonpipe.repository.render import blueprints
    from tritonpipe.repository.spec_file import find_spec
    from tritonpipe.server.serving import ServeOptions, serve_spec

    spec = find_spec(path)
    models = blueprints(spec)
    tensors = {m.name: ({t.name for t in m.inputs}, {t.name for t in m.outputs}) for m in models}
    stated = {m.name: m.config.parameters.get("task") for m in models}
    tasks = {name: TASKS.get(it.string_value) for name, it in stated.items() if it}
    model = _choose(kinds, model, _taking(parameters, tensors, tasks.get, model))
    if precision:
        spec = spec.with_precision(model, precision)
    # Video frames go to a second ensemble over the same stages, which costs no process.
    needed = [found.name for found in models if found.name in (model, pixels_model(model))]
    say(f"Starting a private server for {model}; `tritonpipe serve` keeps one running.")
    with (
        serve_spec(spec, ServeOptions(only=needed, show=say)) as triton,
        Client(triton.addresses.grpc_url) as client,
    ):
        try:
            yield client, model
        finally:
            triton.kill()


def _choose(kinds: Sequence[PipelineKind], asked: str | None, models: Tensors) -> str:
    by_kind = {kind: [name for name in models if kind.met_by(*models[name])] for kind in kinds}
    suitable = list(chain(*by_kind.values()))
    noun = " or ".join(kind.noun for kind in kinds)
    if asked and asked in suitable:
        return asked
    if asked and asked in models and (its := kind_of(*models[asked])):
        if any(kind.offered_by(*models[asked]) for kind in kinds):
            return asked
        command = f"`tritonpipe {its.method.replace('_', '-')}`"
        raise ConfigError(kinds[0].mistaken(asked, its, command))
    if not suitable:
        named = f" named {asked}" if asked else ""
        task = next(name for name, it in TASKS.items() if it.kind is kinds[0])
        raise ConfigError(f"there is no {noun} pipeline{named}; add one with `task: {task}`")
    if asked:
        problem = unknown(f"{noun} pipeline", asked, suitable)
        raise ConfigError(f"{problem} (there are: {', '.join(suitable)})")
    kind = next(kind for kind in kinds if by_kind[kind])
    if chosen := kind.default_among(by_kind[kind]):
        return chosen
    raise typer.BadParameter(f"choose one of {', '.join(suitable)}", param_hint="--model")
