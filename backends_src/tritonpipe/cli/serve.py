import time
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from pydantic import TypeAdapter, ValidationError
from typer import BadParameter, Option

from tritonpipe.cli.flags import SpecFile
from tritonpipe.cli.terminal import out, say, table
from tritonpipe.client.client import Client
from tritonpipe.contract.values import explain
from tritonpipe.repository.spec import Device
from tritonpipe.repository.spec_file import find_spec
from tritonpipe.server.addresses import Addresses
from tritonpipe.server.serving import Serving, serve_repository, serve_spec

Port = Annotated[int, Option(min=0, max=65535, help="0 takes any free port.")]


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
) -> None:
    """Run Triton until Ctrl-C."""
    if spec and repo:
        raise BadParameter("give --spec or --repo, not both")
    try:
        device = device and TypeAdapter(Device).validate_python(device)
    except ValidationError as error:
        raise BadParameter(explain(error.errors()[0]), param_hint="--device") from None
    if repo and device not in (None, "auto", "cpu"):
        raise BadParameter("a repository's configs choose its GPUs", param_hint="--device")

    serving = Serving(Addresses(host, http_port, grpc_port, metrics_port), device, show=say)
    server = serve_repository(repo, serving) if repo else serve_spec(find_spec(spec), serving)
    say("Starting Triton…")
    with suppress(KeyboardInterrupt), server as triton:
        _announce(triton.addresses)
        with suppress(KeyboardInterrupt):
            while True:
                triton.check_alive()
                time.sleep(0.2)
        say("Stopping; Ctrl-C again skips the wait for open requests.")


def _announce(addresses: Addresses) -> None:
    with Client(addresses.http_url) as client:
        models = [client.metadata(name) for name in client.models()]
    ensembles = [model for model in models if model["platform"] == "ensemble"]
    grid = table("model", "inputs", "outputs")
    for model in ensembles or models:
        names = (", ".join(tensor["name"] for tensor in model[k]) for k in ("inputs", "outputs"))
        grid.add_row(model["name"], *names)
    out.print(grid)
    if ensembles and (stages := [model["name"] for model in models if model not in ensembles]):
        out.print(f" stages: {', '.join(stages)}", style="dim")
    urls = (addresses.http_url, addresses.grpc_url, addresses.metrics_url)
    out.print("Triton is ready at {}, {} and {}".format(*urls), style="bold", soft_wrap=True)
