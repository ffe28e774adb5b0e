from typing import TYPE_CHECKING, Annotated, Literal

from typer import BadParameter, Exit, Option

from tritonpipe.bench.load import BUSY_CORES
from tritonpipe.cli.flags import AsJson
from tritonpipe.cli.terminal import complain, out, print_json, printable, say, table
from tritonpipe.contract.values import unknown
from tritonpipe.errors import needs_extra
from tritonpipe.machine import has_gpu

if TYPE_CHECKING:
    from tritonpipe.selfcheck.network_check import Outcome


def command(
    device: Annotated[
        Literal["cpu", "cuda"] | None,
        Option(case_sensitive=False, help="By default cuda, if there is a GPU."),
    ] = None,
    only: Annotated[str | None, Option(help="Names of networks, with commas.")] = None,
    small: Annotated[bool, Option("--small", help="Shrunken networks, for a quick look.")] = False,
    as_json: AsJson = False,
) -> None:
    """Serve each kind of network, compare its answers with plain torch, and time it."""
    with needs_extra("server"):
        from tritonpipe.selfcheck.schedule import selfcheck
        from tritonpipe.selfcheck.specimens import SPECIMENS

    names = list(dict.fromkeys((only or "").lower().replace(",", " ").split() or SPECIMENS))
    if strange := [name for name in names if name not in SPECIMENS]:
        problem = f"{unknown('network', strange[0], SPECIMENS)} (there are {', '.join(SPECIMENS)})"
        raise BadParameter(problem, param_hint="--only")

    outcomes = []
    for outcome in selfcheck(names, device or ("cuda" if has_gpu() else "cpu"), small, say):
        outcomes.append(outcome)
        if as_json:
            print_json({"verdict": outcome.verdict, **vars(outcome)})
    if not as_json:
        _show(outcomes)
    for outcome in outcomes:
        if outcome.error:
            complain(f"{outcome.network}: {outcome.error}")
        elif outcome.skipped:
            say(f"{outcome.network} was skipped: {outcome.skipped}")
        elif (outcome.client_cpu or 0) > BUSY_CORES:
            say(f"For {outcome.network} the client was the bottleneck, so the server can do more.")
    raise Exit(int(any(outcome.verdict in ("failed", "differs") for outcome in outcomes)))


def _show(outcomes: list["Outcome"]) -> None:
    figures = ("difference>", "ms>", "plain ms>", "per s>", "plain per s>")
    grid = table("network", "verdict", "weights", *figures, "runs as")
    for o in outcomes:
        times = (o.latency_ms, o.plain_latency_ms, o.throughput, o.plain_throughput)
        grid.add_row(
            o.network,
            o.verdict,
            o.weights or "-",
            "-" if o.difference is None else f"{o.difference:.4f}",
            *("-" if value is None else f"{value:.{int(value < 100)}f}" for value in times),
            printable(o.runs_as or "-"),
        )
    out.print(grid)
