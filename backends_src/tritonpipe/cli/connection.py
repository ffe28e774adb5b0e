"""Finds a server and a pipeline for a client command, or starts a server for the run."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import typer

from tritonpipe.cli.terminal import say
from tritonpipe.client.address import Address
from tritonpipe.client.client import DEFAULT_URL, Client
from tritonpipe.contract.values import unknown
from tritonpipe.errors import ConfigError, InvalidInput
from tritonpipe.tasks.detection import pixels_model
from tritonpipe.tasks.task import PipelineKind


@contextmanager
def connect(
    kind: PipelineKind, url: str | None, spec: Path | None, model: str | None, api_key: str | None
) -> Iterator[tuple[Client, str]]:
    """A client, and the name of the pipeline to call."""
    if url and spec:
        raise typer.BadParameter("give --url or --spec, not both")
    if url or (not spec and _answers(DEFAULT_URL)):
        model = asked_pipeline(model, url)
        with Client(url or DEFAULT_URL, api_key=api_key) as client:
            yield client, _choose(kind, model, _served(kind, client, model))
    else:
        with _private(kind, spec, model) as connection:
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


def _served(kind: PipelineKind, client: Client, model: str | None) -> list[str]:
    if model and model in client.models() and kind.fits(client.metadata(model)):
        return [model]
    return client.pipelines(kind)


@contextmanager
def _private(
    kind: PipelineKind, path: Path | None, model: str | None
) -> Iterator[tuple[Client, str]]:
    from tritonpipe.repository.render import blueprints
    from tritonpipe.repository.spec_file import find_spec
    from tritonpipe.server.serving import ServeOptions, serve_spec

    spec = find_spec(path)
    models = blueprints(spec)
    suitable = [
        found.name
        for found in models
        if kind.met_by({t.name for t in found.inputs}, {t.name for t in found.outputs})
    ]
    model = _choose(kind, model, suitable)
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


def _choose(kind: PipelineKind, asked: str | None, suitable: Sequence[str]) -> str:
    if not suitable:
        raise ConfigError(
            f"there is no {kind.noun} pipeline" + (f" named {asked}" if asked else "")
        )
    if asked and asked not in suitable:
        problem = unknown(f"{kind.noun} pipeline", asked, suitable)
        raise ConfigError(f"{problem} (there are: {', '.join(suitable)})")
    if chosen := asked or kind.default_among(suitable):
        return chosen
    raise typer.BadParameter(f"choose one of {', '.join(suitable)}", param_hint="--model")
