"""The results of a race as Markdown, and as a chart."""

from pathlib import Path

from race import BARE, BATCHED, LITSERVE, OURS, OURS_FP32, PIPELINE, PLAIN, RENDERED, Result
from works import WORKS

Results = dict[str, dict[str, Result]]
"""By work, then by contender."""


def figures(results: Results) -> str:
    lines = [
        "| Work | Served by | Requests/s | One client, p50 ms | Accuracy |",
        "| --- | --- | --: | --: | --: |",
    ]
    for name, rows in results.items():
        for contender, result in rows.items():
            title = WORKS[name].title if contender == OURS else ""
            if contender == OURS:
                contender = f"**{OURS}**" + ("" if OURS_FP32 in rows else " (its default is FP32)")
            accuracy = ""
            if result.accuracy is not None:
                accuracy = (
                    f"{result.accuracy} right" if WORKS[name].text else f"AP {result.accuracy:.1f}"
                )
            rate = _short(result.throughput) + (" (client-bound)" if result.client_bound else "")
            lines.append(
                f"| {title} | {contender} | {rate} | {_short(result.latency_ms)} | {accuracy} |"
            )
    return "\n".join(lines)


def ratios(results: Results) -> str:
    lines = [
        "| tritonpipe's | " + " | ".join(WORKS[name].title for name in results) + " |",
        "| --- |" + " --: |" * len(results),
    ]
    for title, figure, peers in (
        ("throughput over the plain ensemble's", "throughput", [PLAIN]),
        ("throughput over the best batched server's", "throughput", [BATCHED, LITSERVE]),
        ("throughput over transformers' pipeline's", "throughput", [PIPELINE]),
        ("throughput over its bare network's", "throughput", [BARE]),
        ("latency over its bare network's", "latency_ms", [BARE]),
        ("latency over the plain ensemble's", "latency_ms", [PLAIN]),
    ):
        cells = []
        for rows in results.values():
            theirs = [getattr(rows[peer], figure) for peer in peers if peer in rows]
            cells.append(f"{getattr(rows[OURS], figure) / max(theirs):.2f}" if theirs else "")
        lines.append(f"| {title} | {' | '.join(cells)} |")
    return "\n".join(lines)


def chart(results: Results, path: Path) -> None:
    from matplotlib.figure import Figure

    results = {
        work: {name: result for name, result in rows.items() if name != RENDERED}
        for work, rows in results.items()
    }
    names = list(max(results.values(), key=len))
    figure = Figure(figsize=(3 + 2.4 * len(results), 0.9 + 0.32 * len(names)), layout="constrained")
    panels = figure.subplots(1, len(results), sharey=True, squeeze=False)[0]
    for panel, (work, rows) in zip(panels, results.items(), strict=True):
        colours = ["#4c9a2a" if name in (OURS, OURS_FP32) else "#b4b9bf" for name in rows]
        rates = [result.throughput for result in rows.values()]
        bars = panel.barh([names.index(name) for name in rows], rates, color=colours)
        panel.bar_label(bars, list(map(_short, rates)), padding=3)
        panel.set(title=f"{WORKS[work].title}, requests/s", xticks=[], xlim=(0, 1.25 * max(rates)))
        panel.title.set_fontsize(10)
        panel.tick_params(left=False)
        panel.spines[["top", "right", "bottom"]].set_visible(False)
    panels[0].set_yticks(range(len(names)), names)
    panels[0].invert_yaxis()
    figure.savefig(path, dpi=110)


def _short(value: float) -> str:
    return f"{value:.2f}" if value < 10 else f"{value:.1f}" if value < 100 else f"{value:.0f}"
