"""Measures one level of load: the client's latencies, and Triton's times for each stage."""

from collections.abc import Callable
from dataclasses import dataclass

from tritonpipe.bench.load import Timing
from tritonpipe.client.client import Client
from tritonpipe.client.transport import Json

_WARM_UP_SHARE = 0.2


@dataclass(frozen=True)
class StageTimes:
    """A stage's mean times per request. Compute time is that of the request's whole batch."""

    name: str
    batch_size: float
    queue_ms: float
    compute_ms: float


@dataclass(frozen=True)
class Report:
    requests: int
    throughput: float
    p50_ms: float | None
    p95_ms: float | None
    p99_ms: float | None
    errors: int
    error_messages: dict[str, int]
    batch_size: float | None
    """The mean batch size of the slowest stage."""
    stages: list[StageTimes]
    client_bound: bool


def measure(client: Client, load: Callable[[float], Timing], seconds: float) -> Report:
    """Warm up, then measure. `load` must run for the seconds that it is given."""
    load(seconds * _WARM_UP_SHARE)
    before = _totals(client)
    timing = load(seconds)
    stages = []
    for name, after in _totals(client).items():
        requests, items, batches, queue, compute = (
            now - then for now, then in zip(after, before.get(name, [0] * 5), strict=True)
        )
        if requests > 0 and batches > 0 and client.metadata(name)["platform"] != "ensemble":
            stages.append(StageTimes(name, items / batches, queue / requests, compute / requests))
    errors = sum(timing.errors.values())
    return Report(
        len(timing.latencies) + errors,
        timing.throughput,
        timing.percentile_ms(50),
        timing.percentile_ms(95),
        timing.percentile_ms(99),
        errors,
        timing.errors,
        max(stages, key=lambda stage: stage.compute_ms).batch_size if stages else None,
        stages,
        timing.client_bound,
    )


def _totals(client: Client) -> dict[str, list[float]]:
    """Each model's requests, items, batches, and milliseconds of queue and of compute."""

    def read(entry: Json) -> list[float]:
        # Over gRPC, numbers come as strings and zeros are left out.
        times = entry.get("inference_stats", {})
        queue, *compute = (
            int(times.get(part, {}).get("ns", 0)) / 1e6
            for part in ("queue", "compute_input", "compute_infer", "compute_output")
        )
        counts = (int(entry.get(name, 0)) for name in ("inference_count", "execution_count"))
        return [int(times.get("success", {}).get("count", 0)), *counts, queue, sum(compute)]

    # Sorting by the time of the last inference puts the stages in pipeline order.
    entries = sorted(client.statistics(), key=lambda entry: int(entry.get("last_inference", 0)))
    return {entry["name"]: read(entry) for entry in entries}
