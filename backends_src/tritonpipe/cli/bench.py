import re
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import BadParameter, Exit, Option

from tritonpipe.bench.load import Call, Timing, at_rate, with_clients
from tritonpipe.bench.report import Report, measure
from tritonpipe.bench.workload import INPUTS, workload
from tritonpipe.cli.connection import asked_pipeline, connect
from tritonpipe.cli.flags import ApiKey, AsJson, ModelName, SpecFile, TextColumn, Url
from tritonpipe.cli.terminal import complain, out, print_json, printable, say, table
from tritonpipe.client.client import Client
from tritonpipe.errors import InvalidInput
from tritonpipe.files.pictures import find_pictures
from tritonpipe.files.texts import Columns, read_texts
from tritonpipe.tasks.task import CLASSIFIER, DETECTOR, KINDS, PipelineKind


class _AnyPipeline(PipelineKind):
    def met_by(self, inputs: set[str], outputs: set[str]) -> bool:
        return inputs <= INPUTS


def command(
    concurrency: Annotated[
        str | None, Option(help="Numbers of clients, with commas. By default 1,8.")
    ] = None,
    rate: Annotated[
        float | None, Option(min=0.01, max=1e5, help="Requests a second, in place of clients.")
    ] = None,
    seconds: Annotated[float, Option(min=0.1, max=86400, help="For each level of load.")] = 10,
    images: Annotated[Path | None, Option(help="A photo or a folder; else the demo's.")] = None,
    file: Annotated[Path | None, Option(help="Texts, as for classify; else the demo's.")] = None,
    text_column: TextColumn = None,
    as_json: AsJson = False,
    url: Url = None,
    api_key: ApiKey = None,
    model: ModelName = None,
    spec: SpecFile = None,
) -> None:
    """Measure a pipeline's throughput and latency, and where its time goes."""
    if rate and concurrency:
        raise BadParameter("give --concurrency or --rate, not both")
    levels = [None] if rate else _counts(concurrency or "1,8")
    photos = find_pictures([images]) if images else []
    texts = [(e.text, e.pair) for e in read_texts(file, Columns(text_column))] if file else []
    if file and not texts:
        raise InvalidInput(f"{file}: there are no texts in it")
    kind = CLASSIFIER if file and not images else DETECTOR
    others = [other for other in KINDS if other.input == kind.input and other is not kind]
    if asked_pipeline(model, url):
        kind, others = _AnyPipeline(**vars(kind)), []

    reports: dict[str, Report] = {}
    with (
        connect(kind, url, spec, model, api_key, others) as (found, name),
        Client(found.url, api_key=api_key, retry_for=0) as client,  # A retry would hide an error.
    ):
        call = workload(client, name, photos, texts)
        for clients in levels:
            level = f"{clients} client{'s' * (clients != 1)}" if clients else f"{rate:g}/s"
            say(f"Measuring {name} with {level}…")
            reports[level] = report = measure(client, partial(_load, call, clients, rate), seconds)
            if as_json:
                print_json({"model": name, "concurrency": clients, "rate": rate, **vars(report)})
    if not as_json:
        _show(reports)
    for level, report in reports.items():
        for message, count in list(report.error_messages.items())[:3]:
            complain(f"with {level}, {count} times: {message}")
        if report.client_bound:
            say(f"With {level} this client was the bottleneck, so the server can do more.")
    raise Exit(int(any(report.errors for report in reports.values())))


def _counts(text: str) -> list[int]:
    counts = [int(part) for part in re.findall(r"[0-9]{1,9}", text)]
    if not re.fullmatch(r"[0-9, ]+", text) or not counts or not all(0 < n <= 4096 for n in counts):
        raise BadParameter(
            "expected numbers from 1 to 4096, such as 1,8,32", param_hint="--concurrency"
        )
    return list(dict.fromkeys(counts))


def _load(call: Call, clients: int | None, rate: float | None, seconds: float) -> Timing:
    return (
        at_rate(call, rate, seconds) if rate else with_clients(call, clients or 1, seconds=seconds)
    )


def _show(reports: dict[str, Report]) -> None:
    totals = table("load", "requests/s>", "p50 ms>", "p95 ms>", "p99 ms>", "batch>", "errors>")
    stages = table("load", "stage", "queue ms>", "compute ms>", "batch>")
    for level, r in reports.items():
        figures = map(_figure, (r.throughput, r.p50_ms, r.p95_ms, r.p99_ms, r.batch_size))
        totals.add_row(level, *figures, str(r.errors))
        for s in r.stages:
            figures = map(_figure, (s.queue_ms, s.compute_ms, s.batch_size))
            stages.add_row(level if s is r.stages[0] else "", printable(s.name), *figures)
    out.print(totals, "", stages)


def _figure(value: float | None) -> str:
    return "-" if value is None else f"{value:.2f}" if value < 10 else f"{value:.1f}"
