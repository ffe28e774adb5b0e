"""Serves a spec or a repository: weights first, then Triton."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from tritonpipe.contract.values import unknown
from tritonpipe.errors import ConfigError
from tritonpipe.machine import cores
from tritonpipe.models.sources import models_root
from tritonpipe.repository.fit import Fit
from tritonpipe.repository.reading import read_repository, with_members
from tritonpipe.repository.render import render
from tritonpipe.repository.spec import Spec
from tritonpipe.repository.writing import write
from tritonpipe.server.addresses import ANY_FREE_PORTS, Addresses
from tritonpipe.server.embedded import Launch, Triton, embedded_triton
from tritonpipe.server.installation import find_installation
from tritonpipe.server.weights import fetch_weights


@dataclass(frozen=True)
class Serving:
    addresses: Addresses = ANY_FREE_PORTS
    device: str | None = None
    only: Sequence[str] = ()
    """The models to load, with those that they need; empty for all."""
    show: Callable[[str], None] = field(default=lambda line: None)


@contextmanager
def runtime_copy(spec: Spec, device: str | None = None) -> Iterator[Path]:
    """The spec's repository, fitted to this machine, in a temporary folder."""
    with tempfile.TemporaryDirectory(prefix="tritonpipe-") as scratch:
        repository = Path(scratch) / "model_repository"
        write(render(spec, Fit(cores(), device)), repository)
        yield repository


@contextmanager
def serve_spec(spec: Spec, serving: Serving) -> Iterator[Triton]:
    with (
        runtime_copy(spec, serving.device) as repository,
        _serve(repository, models_root(default=spec.folder), serving) as triton,
    ):
        yield triton


@contextmanager
def serve_repository(repository: Path, serving: Serving) -> Iterator[Triton]:
    """Serve a folder as it is. Local weights are named from the folder that holds it."""
    root = models_root(default=repository.resolve().parent)
    with _serve(repository, root, serving) as triton:
        yield triton


@contextmanager
def _serve(repository: Path, root: Path, serving: Serving) -> Iterator[Triton]:
    # These take no time, so they should not fail after a long download.
    find_installation()
    serving.addresses.reserved()

    stored = read_repository(repository)
    if missing := [name for name in serving.only if name not in stored]:
        raise ConfigError(unknown("model", missing[0], stored))
    models = with_members(serving.only or stored, stored)
    fetch_weights(models, root)
    launch = Launch(
        repository,
        [model.name for model in models],
        root,
        serving.addresses,
        cpu_only=serving.device == "cpu",
        # It costs each model a process start, and ours have nothing to complete.
        auto_complete=not all(model.stage or model.members for model in models),
    )
    with embedded_triton(launch, serving.show) as triton:
        yield triton
