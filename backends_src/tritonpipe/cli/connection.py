"""Finds a server and a pipeline for a client command, or starts a server for the run."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import typer

from tritonpipe.cli.terminal import say
from tritonpipe.client.client import DEFAULT_CLASSIFIER, DEFAULT_DETECTOR, DEFAULT_URL, Client
from tritonpipe.contract import tensors as t
from tritonpipe.contract.values import unknown
from tritonpipe.errors import ConfigError, InvalidInput


@dataclass(frozen=True)
class Need:
    """The kind of pipeline that a command works with."""

    noun: str
    usual: str
    input: t.Tensor
    output: t.Tensor

    def met_by(self, inputs: set[str], outputs: set[str]) -> bool:
        return inputs - {t.TEXT_PAIR.name} == {self.input.name} and self.output.name in outputs


DETECTOR = Need("detection", DEFAULT_DETECTOR, t.IMAGE, t.DETECTIONS)
CLASSIFIER = Need("text", DEFAULT_CLASSIFIER, t.TEXT, t.RESULT)


@contextmanager
def connect(
    need: Need, url: str | None, spec: Path | None, model: str | None, api_key: str | None
) -> Iterator[tuple[Client, str]]:
    """A client, and the name of the pipeline to call."""
    if url and spec:
        raise typer.BadParameter("give --url or --spec, not both")
    if url or (not spec and _answers(DEFAULT_URL)):
        try:
            client = Client(url or DEFAULT_URL, api_key=api_key)
        except (InvalidInput, ValueError) as error:
            raise typer.BadParameter(str(error), param_hint="--url") from None
        with client:
            yield client, _choose(need, model, _served(need, client, model))
    else:
        with _private(need, spec, model) as connection:
            yield connection


def _answers(url: str) -> bool:
    with Client(url, timeout=2) as client:
        return client.ready()


def _served(need: Need, client: Client, model: str | None) -> list[str]:
    def suits(name: str) -> bool:
        metadata = client.metadata(name)
        inputs, outputs = ({t["name"] for t in metadata.get(k, ())} for k in ("inputs", "outputs"))
        return need.met_by(inputs, outputs)

    names = client.models()
    return [model] if model and model in names and suits(model) else list(filter(suits, names))


@contextmanager
def _private(need: Need, path: Path | None, model: str | None) -> Iterator[tuple[Client, str]]:
    from tritonpipe.repository.render import blueprints
    from tritonpipe.repository.spec_file import find_spec
    from tritonpipe.server.serving import Serving, serve_spec

    spec = find_spec(path)
    suitable = [
        found.name
        for found in blueprints(spec)
        if need.met_by({t.name for t in found.inputs}, {t.name for t in found.outputs})
    ]
    model = _choose(need, model, suitable)
    say(f"Starting a private server for {model}; `tritonpipe serve` keeps one running.")
    with (
        serve_spec(spec, Serving(only=[model], show=say)) as triton,
        Client(triton.addresses.grpc_url) as client,
    ):
        try:
            yield client, model
        finally:
            triton.kill()


def _choose(need: Need, asked: str | None, suitable: Sequence[str]) -> str:
    if not suitable:
        raise ConfigError(
            f"there is no {need.noun} pipeline" + (f" named {asked}" if asked else "")
        )
    if asked and asked not in suitable:
        problem = unknown(f"{need.noun} pipeline", asked, suitable)
        raise ConfigError(f"{problem} (there are: {', '.join(suitable)})")
    if not asked and len(suitable) > 1 and need.usual not in suitable:
        raise typer.BadParameter(f"choose one of {', '.join(suitable)}", param_hint="--model")
    return asked or (need.usual if need.usual in suitable else suitable[0])
