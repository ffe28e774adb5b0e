"""The measurements as Markdown, and as a chart."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import lineup
from lineup import BF16, FP32, MATCHES, OURS, Match
from race import Result
from works import WORKS


@dataclass(frozen=True)
class Measurement:
    """One work's race."""

    machine: str
    versions: dict[str, str]
    gflops: dict[str, float]
    """The CPU's matrix-product rate meanwhile, by precision."""
    results: dict[str, Result]
    """By entrant."""


Measurements = dict[str, Measurement]
"""Those of one kind of machine, by work."""


def summary(by_kind: dict[str, Measurements]) -> str:
    """Ours over the strongest peer, on both kinds of CPU."""
    rows = []
    for match in MATCHES:
        cells = [_outcome(match, by_kind.get(kind, {}).get(match.work)) for kind in (FP32, BF16)]
        rows.append([match.title, *cells])
    return _table(["Work", "CPU without native BF16", "CPU with native BF16"], rows)


def _outcome(match: Match, measurement: Measurement | None) -> str:
    results = measurement.results if measurement else {}
    if not (peers := [peer.name for peer in match.peers if peer.name in results]):
        return "not measured"
    peer = max(peers, key=lambda name: results[name].throughput)
    theirs, (default, *others) = results[peer], [results[each.name] for each in match.ours]

    def ratio(ours: Result) -> str:
        return f"{ours.throughput / theirs.throughput:.2f}\N{MULTIPLICATION SIGN}"

    lines = [f"**{ratio(default)}** {peer} ({default.accuracy}; theirs {theirs.accuracy})"]
    lines += [f"**{ratio(each)}** with `{each.precision}` ({each.accuracy})" for each in others]
    return "<br>".join(lines)


def section(measurements: Measurements, kind: str, picture: str) -> str:
    by_setup: dict[str, list[str]] = {}
    for work, each in measurements.items():
        by_setup.setdefault(each.machine, []).append(work)
    blocks = []
    for machine, names in by_setup.items():
        versions = [f"{k} {v}" for name in names for k, v in measurements[name].versions.items()]
        works = "" if len(by_setup) == 1 else f" ({'; '.join(WORKS[it].title for it in names)})"
        blocks.append(f"Measured on {machine}, with {', '.join(dict.fromkeys(versions))}{works}.")
    if missing := _unmeasured_peers(measurements, kind):
        blocks.append(f"**Not measured on this kind of machine:** {'; '.join(missing)}.")
    return "\n\n".join([*blocks, f"![Throughput]({picture})", figures(measurements)])


def _unmeasured_peers(measurements: Measurements, kind: str) -> list[str]:
    def measured(match: Match) -> bool:
        results = measurements[match.work].results if match.work in measurements else {}
        return any(peer.name in results for peer in match.peers)

    return [
        f"{WORKS[match.work].title} beside {match.peers[0].name.split(',')[0]}"
        for match in MATCHES
        if kind in match.peers[0].kinds and not measured(match)
    ]


def figures(measurements: Measurements) -> str:
    rows, notes = [], []
    on_cpu = any(each.gflops for each in measurements.values())
    for name, measurement in measurements.items():
        work, results = WORKS[name], measurement.results
        for entrant, result in results.items():
            ours, share = entrant == OURS.name, ""
            if rate := measurement.gflops.get(result.precision):
                gflops = result.throughput / work.task.units_per_item * work.gflop
                share = f"{gflops / rate:.0%} of {rate:.0f} in {result.precision}"
            elif result.gpu_busy is not None:
                share = f"{result.gpu_busy:.0%}"
            rows.append(
                [
                    f"{work.title}, {work.task.unit}" if ours else "",
                    f"**{entrant}**" if ours else entrant,
                    _short(result.throughput) + " (client-bound)" * result.client_bound,
                    "" if ours else f"{results[OURS.name].throughput / result.throughput:.2f}",
                    _short(result.latency_ms),
                    share,
                    result.accuracy,
                ]
            )
        if rest := results.get(lineup.REST.name):
            share = rest.throughput / results[OURS.name].throughput
            notes.append(f"Over REST, {work.title} has **{share:.0%}** of its direct throughput.")
    head = ["Work", "Run by", "Per second", "tritonpipe over it", "One client, p50 ms"]
    head += ["Share of the CPU's GFLOP/s" if on_cpu else "GPU busy", "Accuracy"]
    return "\n\n".join([_table(head, rows, numeric=5), *notes])


def chart(measurements: Measurements, path: Path) -> None:
    from matplotlib.figure import Figure

    heights = [len(each.results) + 1 for each in measurements.values()]
    figure = Figure(figsize=(7, 0.3 + 0.22 * sum(heights)), layout="constrained")
    panels = figure.subplots(len(heights), height_ratios=heights, squeeze=False)[:, 0]
    for panel, (name, measurement) in zip(panels, measurements.items(), strict=True):
        names = [entrant.replace("`", "") for entrant in measurement.results]
        rates = [result.throughput for result in measurement.results.values()]
        colours = ["#4c9a2a" if each.startswith(OURS.name) else "#b4b9bf" for each in names]
        panel.bar_label(panel.barh(names, rates, color=colours), map(_short, rates), padding=3)
        title = f"{WORKS[name].title}, {WORKS[name].task.unit} a second"
        panel.set_title(title, fontsize=10, fontweight="bold", loc="left")
        panel.set(xticks=[], xlim=(0, 1.15 * max(rates)))
        panel.tick_params(left=False)
        panel.spines[["top", "right", "bottom"]].set_visible(False)
        panel.invert_yaxis()
    figure.savefig(path, dpi=100)


def _table(head: list[str], rows: Iterable[list[str]], numeric: int = 0) -> str:
    """The last `numeric` columns are aligned to the right."""
    rule = ["---"] * (len(head) - numeric) + ["--:"] * numeric
    return "\n".join(f"| {' | '.join(row)} |" for row in (head, rule, *rows))


def _short(value: float) -> str:
    return f"{value:.2f}" if value < 10 else f"{value:.1f}" if value < 100 else f"{value:.0f}"
