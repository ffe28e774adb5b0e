"""Serves a spec or a repository: the check and the weights first, then Triton."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from tritonpipe.contract.keys import clean_key
from tritonpipe.machine import has_gpu
from tritonpipe.models.sources import models_root
from tritonpipe.repository.placement import StagePlacement
from tritonpipe.repository.reading import StoredModel
from tritonpipe.repository.render import render
from tritonpipe.repository.spec import Spec
from tritonpipe.repository.writing import write
from tritonpipe.server.addresses import ANY_FREE_PORTS, Addresses
from tritonpipe.server.container import Container, serve_container
from tritonpipe.server.hot_reload import without_stand_ins
from tritonpipe.server.installation import find_installation
from tritonpipe.server.launch import HANG_SECONDS, Launch
from tritonpipe.server.preflight import check_first, needs_completing, preflight
from tritonpipe.server.snapshots import WatchedSource
from tritonpipe.server.supervisor import Triton, supervised_triton
from tritonpipe.server.temp_files import scratch_folder
from tritonpipe.server.watching import Watcher


@dataclass(frozen=True)
class ServeOptions:
    addresses: Addresses = ANY_FREE_PORTS
    device: str | None = None
    only: Sequence[str] = ()
    """The models to load, with those that they need; empty for all."""
    show: Callable[[str], None] = field(default=lambda line: None)
    api_key: str | None = field(default=None, repr=False)
    hang_after: float = HANG_SECONDS
    """Seconds with no sign of life that make a hang; 0 for never."""


@contextmanager
def runtime_copy(spec: Spec, device: str | None = None) -> Iterator[Path]:
    """The spec's repository, fitted to this machine, in a temporary folder."""
    with scratch_folder() as scratch:
        repository = scratch / "model_repository"
        write(render(spec, StagePlacement.here(device, final=True)), repository)
        yield repository


@contextmanager
def serve_spec(spec: Spec, serving: ServeOptions) -> Iterator[Triton]:
    with (
        runtime_copy(spec, serving.device) as repository,
        _serve(repository, models_root(default=spec.folder), serving) as triton,
    ):
        yield triton


@contextmanager
def serve_repository(repository: Path, serving: ServeOptions) -> Iterator[Triton]:
    """Serve a folder as it is. Local weights are named from the folder that holds it."""
    root = models_root(default=repository.resolve().parent)
    with _serve(repository, root, serving) as triton:
        yield triton


@contextmanager
def serve_watching(source: WatchedSource, serving: ServeOptions) -> Iterator[Triton]:
    """Serve all of a source's models, and reload those that an edit changes."""
    _check_host(serving)
    show = serving.show
    with scratch_folder() as scratch, closing(Watcher(source, scratch, show)) as watcher:
        launch = _launch(watcher.live, list(watcher.edition.models.values()), source.root, serving)
        launch = replace(launch, models=(), reloads=True)
        with supervised_triton(launch, lambda line: show(without_stand_ins(line))) as triton:
            watcher.start(triton)
            try:
                yield triton
            finally:
                watcher.stop()


@contextmanager
def serve_in_docker(source: Spec | Path, serving: ServeOptions) -> Iterator[Container]:
    """Serve a spec or a repository from our image, which fetches weights into its own volume."""
    device = serving.device or "auto"
    with ExitStack() as stack:
        if isinstance(source, Path):
            repository, folder = source, source.resolve().parent
        else:
            repository = stack.enter_context(runtime_copy(source, serving.device))
            folder = source.folder
        check_first(repository, serving.show)
        yield stack.enter_context(
            serve_container(
                repository,
                models_root(default=folder),
                serving.addresses,
                api_key=serving.api_key,
                gpu=has_gpu() if device == "auto" else device != "cpu",
                show=serving.show,
            )
        )


@contextmanager
def _serve(repository: Path, root: Path, serving: ServeOptions) -> Iterator[Triton]:
    _check_host(serving)
    models = preflight(repository, root, serving.show, serving.only)
    with supervised_triton(_launch(repository, models, root, serving), serving.show) as triton:
        yield triton


def _check_host(serving: ServeOptions) -> None:
    """These take no time, so they should not fail after a long download."""
    installation = find_installation()
    if serving.addresses.reserved().loopback:
        return
    host = serving.addresses.host
    if installation.embedded:
        serving.show(
            f"warning: {host} is open to other machines, and the embedded Triton is an old "
            "release, meant for local use. Deploy the container: `tritonpipe serve --docker`, or "
            "`docker compose up`."
        )
    if not serving.api_key:
        serving.show(f"There is no --api-key, so all who can reach {host} can run inference.")


def _launch(
    repository: Path, models: Sequence[StoredModel], root: Path, serving: ServeOptions
) -> Launch:
    return Launch(
        repository,
        [model.name for model in models],
        root,
        serving.addresses.reserved(),
        cpu_only=serving.device == "cpu",
        auto_complete=any(map(needs_completing, models)),
        hang_after=serving.hang_after,
        api_key=clean_key(serving.api_key) if serving.api_key else None,
    )
