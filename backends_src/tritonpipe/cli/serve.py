import time
from contextlib import AbstractContextManager, ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from pydantic import TypeAdapter, ValidationError
from typer import BadParameter, Option

from tritonpipe.cli.flags import ApiKey, SpecFile
from tritonpipe.cli.rest import announcement
from tritonpipe.cli.serve_flags import (
    AccessLog,
    CorsOrigins,
    LogFormat,
    LogLevel,
    MaxBodyBytes,
    Port,
    checked_key,
)
from tritonpipe.cli.serve_log import ServeLog
from tritonpipe.cli.terminal import out, table
from tritonpipe.client.client import Client
from tritonpipe.console import DEFAULT_PORT, open_console
from tritonpipe.contract.container_image import REST_PORT
from tritonpipe.contract.logs import LogEntry, LogOptions
from tritonpipe.contract.values import explain
from tritonpipe.errors import Unavailable, needs_extra
from tritonpipe.repository.blueprint import INNER_PREFIX
from tritonpipe.repository.spec import Device
from tritonpipe.repository.spec_file import find_spec
from tritonpipe.rest import RestOptions
from tritonpipe.server.addresses import Addresses
from tritonpipe.server.container import Container
from tritonpipe.server.launch import HANG_SECONDS
from tritonpipe.server.serving import (
    ServeOptions,
    serve_in_docker,
    serve_repository,
    serve_spec,
    serve_watching,
)
from tritonpipe.server.snapshots import RepositorySource, SpecSource
from tritonpipe.server.supervisor import Triton


def command(
    spec: SpecFile = None,
    repo: Annotated[Path | None, Option(help="Serve this model repository as it is.")] = None,
    host: Annotated[str, Option(help="The IPv4 address to listen on.")] = Addresses.host,
    http_port: Port = Addresses.http,
    grpc_port: Port = Addresses.grpc,
    metrics_port: Port = Addresses.metrics,
    device: Annotated[
        str | None, Option(help="auto, cpu, cuda or cuda:N, for all networks.")
    ] = None,
    watch: Annotated[
        bool, Option("--watch", help="Reload the models that an edit changes.")
    ] = False,
    docker: Annotated[bool, Option("--docker", help="Build our image, and serve from it.")] = False,
    console: Annotated[bool, Option("--console", help="Serve the web page too.")] = False,
    console_port: Port = DEFAULT_PORT,
    api_key: ApiKey = None,
    hang_after: Annotated[
        float,
        Option(min=0, help="Restart after this many seconds with no sign of life; 0 for never."),
    ] = HANG_SECONDS,
    log_level: LogLevel = LogOptions.level,
    log_format: LogFormat = LogOptions.format,
    access_log: AccessLog = False,
    rest: Annotated[bool, Option("--rest", help="Serve the REST API too, on --host.")] = False,
    rest_port: Port = REST_PORT,
    cors_origin: CorsOrigins = None,
    max_body_bytes: MaxBodyBytes = RestOptions.max_body_bytes,
) -> None:
    """Run Triton until Ctrl-C, and restart it if it fails."""
    if spec and repo:
        raise BadParameter("give --spec or --repo, not both")
    if docker and (watch or hang_after != HANG_SECONDS):
        raise BadParameter("--watch and --hang-after do not go with --docker")
    try:
        device = device and TypeAdapter(Device).validate_python(device)
    except ValidationError as error:
        raise BadParameter(explain(error.errors()[0]), param_hint="--device") from None
    if repo and device not in (None, "auto", "cpu"):
        raise BadParameter("a repository's configs choose its GPUs", param_hint="--device")
    if rest_port != REST_PORT and not rest:
        raise BadParameter("--rest-port needs --rest")
    api_key = checked_key(api_key)

    addresses = Addresses(host, http_port, grpc_port, metrics_port, rest_port if rest else None)
    logs = LogOptions(log_level, log_format, access_log)
    log = ServeLog(logs)
    serving = ServeOptions(
        addresses, device, show=log.show, api_key=api_key, hang_after=hang_after, log=logs
    )
    rest_options = RestOptions(api_key, cors_origin or (), max_body_bytes, access_log, log.show)
    with log.capturing():
        if rest:  # Now, so that a missing extra does not show only after the models have loaded.
            with needs_extra("rest"):
                from tritonpipe.rest.hosting import serve_rest
        server: AbstractContextManager[Triton | Container]
        if docker:
            server = serve_in_docker(repo or find_spec(spec), serving)
        elif watch:
            source = RepositorySource(repo) if repo else SpecSource(spec, device)
            server = serve_watching(source, serving)
        elif repo:
            server = serve_repository(repo, serving)
        else:
            server = serve_spec(find_spec(spec), serving)
        if not docker:
            log.show("Starting Triton…")
        with suppress(KeyboardInterrupt), server as triton, ExitStack() as stack:
            at = triton.addresses
            if console:
                page = open_console(at.http_url, at.metrics_url, port=console_port, api_key=api_key)
                url = stack.enter_context(page)
                out.print(f"The console is at {url}", style="bold", soft_wrap=True)
            urls = {"http": at.http_url, "grpc": at.grpc_url, "metrics": at.metrics_url}
            if at.rest is not None:
                api = serve_rest(at.http_url, at.host, at.rest, rest_options)
                urls["rest"] = stack.enter_context(api)
                out.print(announcement(urls["rest"]), style="bold", soft_wrap=True)
            with suppress(KeyboardInterrupt):
                if log_format == "json":
                    log.show(LogEntry("info", _ready(at), event="ready", **urls))
                else:
                    # A stage that dies at once is the supervisor's to report.
                    with suppress(Unavailable):
                        _announce(at)
                while True:
                    triton.check_alive()
                    time.sleep(0.2)
            try:
                stack.close()  # The REST API's open requests still need Triton.
            except KeyboardInterrupt:
                if isinstance(triton, Triton):
                    triton.kill()
                raise
            notice = partial(log.show, "Stopping; Ctrl-C again skips the wait for open requests.")
            if isinstance(triton, Triton):
                triton.on_closed = notice
            else:
                notice()


def _announce(addresses: Addresses) -> None:
    with Client(addresses.http_url) as client:
        models = [client.metadata(name) for name in client.models()]
    ensembles = list(filter(_is_pipeline, models))
    grid = table("model", "inputs", "outputs")
    for model in ensembles or models:
        names = (", ".join(tensor["name"] for tensor in model[k]) for k in ("inputs", "outputs"))
        grid.add_row(model["name"], *names)
    out.print(grid)
    if ensembles and (stages := [model["name"] for model in models if model not in ensembles]):
        out.print(f" stages: {', '.join(stages)}", style="dim")
    out.print(_ready(addresses), style="bold", soft_wrap=True)


def _is_pipeline(model: dict[str, Any]) -> bool:
    """Whether it is an ensemble, and not the inner one of a combined pipeline."""
    inner = all(tensor["name"].startswith(INNER_PREFIX) for tensor in model["outputs"])
    return model["platform"] == "ensemble" and not inner


def _ready(at: Addresses) -> str:
    return f"Triton is ready at {at.http_url}, {at.grpc_url} and {at.metrics_url}"
