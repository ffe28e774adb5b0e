"""Draws one sample of the metrics as HTML."""

from collections.abc import Iterator, Mapping

from tritonpipe.console.markup import Html, bar, joined, note, table, tag
from tritonpipe.console.metrics import Counts, Device, Key, MetricsSample
from tritonpipe.console.model import ServedModel
from tritonpipe.console.status import duration

_GIB = 2**30
_UNKNOWN = "\N{EN DASH}"
_COLUMNS = (
    *("model", "version>", "successes>", "failures>"),
    *("per second>", "batch size>", "queue>", "compute>"),
)


def draw_dashboard(
    sample: MetricsSample, rates: Mapping[Key, float], model: ServedModel | None
) -> Html:
    rows = (_row(key, counts, rates.get(key)) for key, counts in sample.models.items())
    models = tag(
        "section",
        tag("h3", "Models"),
        table(_COLUMNS, rows),
        note("Batch size and times are means since the model was loaded."),
        class_="models",
    )
    gauges = joined(gauge for device in sample.devices for gauge in _gauges(device))
    machine = tag("section", tag("h3", "Machine"), gauges or note("The server reports nothing."))
    return joined([tag("div", _stages(sample, model), machine, class_="beside"), models])


def _row(key: Key, counts: Counts, rate: float | None) -> list[str]:
    means = (_UNKNOWN if mean is None else f"{mean:.1f}" for mean in (rate, counts.batch_size))
    seconds = (counts.queue_seconds, counts.compute_seconds)
    times = (_UNKNOWN if time is None else duration(time) for time in seconds)
    return [*key, f"{counts.successes:,.0f}", f"{counts.failures:,.0f}", *means, *times]


def _stages(sample: MetricsSample, model: ServedModel | None) -> Html:
    if not (model and model.stages):
        hint = note("Choose an ensemble as the model, to see its stages here.")
        return tag("section", tag("h3", "Where the time goes"), hint)
    times = {
        name: (counts.queue_seconds or 0, counts.compute_seconds or 0)
        for name in model.stages
        for counts in [sample.of(name)]
    }
    total = sum(map(sum, times.values()))
    parts = [note("No request has been through it yet.")]
    if total:
        parts = [
            bar(name, duration(queue + compute), queue=queue / total, compute=compute / total)
            for name, (queue, compute) in times.items()
        ]
        keys = (joined([tag("span", class_=f"swatch {k}"), k]) for k in ("queue", "compute"))
        parts.append(tag("p", "Each stage's mean, over all its callers:", *keys, class_="note"))
    return tag("section", tag("h3", f"Where the time of {model.name} goes"), *parts, id="stages")


def _gauges(device: Device) -> Iterator[Html]:
    if device.busy is not None:
        yield bar(device.name, f"{device.busy:.0%}", use=device.busy)
    if device.used_bytes is not None and device.total_bytes:
        name = "Memory" if device.name == "CPU" else f"{device.name} memory"
        amount = f"{device.used_bytes / _GIB:.1f} of {device.total_bytes / _GIB:.1f} GiB"
        yield bar(name, amount, use=device.used_bytes / device.total_bytes)
    if device.watts is not None and device.most_watts:
        amount = f"{device.watts:.0f} of {device.most_watts:.0f} W"
        yield bar(f"{device.name} power", amount, use=device.watts / device.most_watts)
