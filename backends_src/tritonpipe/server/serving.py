"""Serves a spec or a repository: checks it, fetches its weights, then starts Triton."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from tritonpipe.contract.access import clean_key
from tritonpipe.contract.logs import LogEntry, LogOptions
from tritonpipe.machine import has_gpu
from tritonpipe.models.sources import models_root
from tritonpipe.repository.cascades import check_crop_classes
from tritonpipe.repository.placement import StagePlacement
from tritonpipe.repository.reading import StoredModel
from tritonpipe.repository.render import render
from tritonpipe.repository.spec import Spec
from tritonpipe.repository.writing import write
from tritonpipe.server.addresses import ANY_FREE_PORTS, Addresses
from tritonpipe.server.container import Container, serve_container
from tritonpipe.server.dropped_requests import logging_dropped_requests
from tritonpipe.server.hot_reload import without_temp_prefix
from tritonpipe.server.installation import find_installation
from tritonpipe.server.launch import HANG_SECONDS, Launch
from tritonpipe.server.preflight import needs_auto_complete, preflight, require_valid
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
    """Seconds without progress after which a stage counts as hung; 0 for never."""
    log: LogOptions | None = None
    """None logs nothing about requests, for a server whose only client reports its own errors."""


@contextmanager
def runtime_copy(spec: Spec, device: str | None = None) -> Iterator[Path]:
    """Render the spec into a temporary folder, with devices and instances set for this machine."""
    check_crop_classes(spec)
    with scratch_folder() as scratch:
        repository = scratch / "model_repository"
        write(render(spec, StagePlacement.here(device, final=True)), repository)
        yield repository


@contextmanager
def serve_spec(spec: Spec, options: ServeOptions) -> Iterator[Triton]:
    with (
        runtime_copy(spec, options.device) as repository,
        _serve(repository, models_root(default=spec.folder), options) as triton,
    ):
        yield triton


@contextmanager
def serve_repository(repository: Path, options: ServeOptions) -> Iterator[Triton]:
    """Serve a repository as it is. Paths of local weights are relative to its parent folder."""
    root = models_root(default=repository.resolve().parent)
    with _serve(repository, root, options) as triton:
        yield triton


@contextmanager
def serve_watching(source: WatchedSource, options: ServeOptions) -> Iterator[Triton]:
    """Serve all of a source's models, and reload those that an edit changes."""
    _check_installation_and_address(options)
    show = options.show
    with scratch_folder() as scratch, closing(Watcher(source, scratch, show)) as watcher:
        launch = _launch(watcher.live, list(watcher.snapshot.models.values()), source.root, options)
        launch = replace(launch, models=())
        with _supervised(launch, show) as triton:
            watcher.start(triton)
            try:
                yield triton
            finally:
                watcher.stop()


@contextmanager
def serve_in_docker(source: Spec | Path, options: ServeOptions) -> Iterator[Container]:
    """Serve a spec or a repository from our image, which fetches weights into its own volume."""
    device = options.device or "auto"
    with ExitStack() as stack:
        if isinstance(source, Path):
            repository, folder = source, source.resolve().parent
        else:
            repository = stack.enter_context(runtime_copy(source, options.device))
            folder = source.folder
        require_valid(repository, options.show)
        yield stack.enter_context(
            serve_container(
                repository,
                models_root(default=folder),
                options.addresses,
                api_key=options.api_key,
                gpu=has_gpu() if device == "auto" else device != "cpu",
                show=options.show,
                log=options.log or LogOptions(),
            )
        )


@contextmanager
def _serve(repository: Path, root: Path, options: ServeOptions) -> Iterator[Triton]:
    _check_installation_and_address(options)
    models = preflight(repository, root, options.show, options.only)
    with _supervised(_launch(repository, models, root, options), options.show) as triton:
        yield triton


@contextmanager
def _supervised(launch: Launch, show: Callable[[str], None]) -> Iterator[Triton]:
    def show_entry(line: str) -> None:
        """The supervisor's own lines are about faults, unless they have a level."""
        entry = line if isinstance(line, LogEntry) else LogEntry("error", line)
        show(LogEntry(entry.level, without_temp_prefix(entry.message), entry.time, **entry.fields))

    with supervised_triton(launch, show_entry) as triton, ExitStack() as stack:
        if launch.log:
            stack.enter_context(logging_dropped_requests(triton.addresses, show))
        yield triton


def _check_installation_and_address(options: ServeOptions) -> None:
    """Run before fetching weights, so that these quick checks never fail after a long download."""
    installation = find_installation()
    if options.addresses.reserved().loopback:
        return
    host = options.addresses.host
    if installation.embedded:
        options.show(
            f"warning: {host} is open to other machines, and the embedded Triton is an old "
            "release, meant for local use. Deploy the container: `tritonpipe serve --docker`, or "
            "`docker compose up`."
        )
    if not options.api_key:
        message = f"There is no --api-key, so all who can reach {host} can run inference."
        options.show(LogEntry("warning", message))


def _launch(
    repository: Path, models: Sequence[StoredModel], root: Path, options: ServeOptions
) -> Launch:
    return Launch(
        repository,
        [model.name for model in models],
        root,
        options.addresses.reserved(),
        cpu_only=options.device == "cpu",
        auto_complete=any(map(needs_auto_complete, models)),
        hang_after=options.hang_after,
        log=options.log,
        api_key=clean_key(options.api_key) if options.api_key else None,
    )
