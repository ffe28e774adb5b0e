"""Triton's Prometheus metrics, by model and by device."""

import math
import time
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from prometheus_client.parser import text_string_to_metric_families

from tritonpipe.console.http import scrape
from tritonpipe.console.target import Target
from tritonpipe.contract.metrics import COUNTS_PER_ENSEMBLE_FAILURE, ENSEMBLE_REASON, REQUESTS
from tritonpipe.errors import ServerError

_RATE_SECONDS = 10
_UUID_SHOWN = len("GPU-01234567")
_COUNTERS = {
    "nv_inference_request_success": "timed",
    "nv_inference_request_failure": "failures",
    "nv_inference_count": "items",
    "nv_inference_exec_count": "batches",
    "nv_inference_queue_duration_us": "queue_us",
    "nv_inference_compute_input_duration_us": "compute_us",
    "nv_inference_compute_infer_duration_us": "compute_us",
    "nv_inference_compute_output_duration_us": "compute_us",
}
_GAUGES = ("utilization", "memory_used_bytes", "memory_total_bytes", "power_usage", "power_limit")
"""After `nv_cpu_` or `nv_gpu_`, in the order of `Device`'s fields."""

Key = tuple[str, str]
"""A model's name and version."""


@dataclass(frozen=True)
class Counts:
    """Totals since the model was loaded."""

    successes: float = 0
    failures: float = 0
    items: float = 0
    batches: float = 0
    queue_us: float = 0
    compute_us: float = 0
    timed: float = 0
    """The requests that the times cover. They include those that a stage refused."""

    @property
    def requests(self) -> float:
        return self.successes + self.failures

    @property
    def batch_size(self) -> float | None:
        return self.items / self.batches if self.batches else None

    @property
    def queue_seconds(self) -> float | None:
        """The mean time that a request waited in the queue."""
        return self.queue_us / self.timed / 1e6 if self.timed else None

    @property
    def compute_seconds(self) -> float | None:
        return self.compute_us / self.timed / 1e6 if self.timed else None


@dataclass(frozen=True)
class Device:
    name: str
    busy: float | None
    """Utilisation, from 0 to 1."""
    used_bytes: float | None
    total_bytes: float | None
    watts: float | None
    most_watts: float | None


@dataclass(frozen=True)
class MetricsSample:
    models: Mapping[Key, Counts]
    devices: tuple[Device, ...]

    def of(self, name: str) -> Counts:
        """A model's counts, summed over its versions."""
        total: Counter[str] = Counter()
        for (model, _), counts in self.models.items():
            if model == name:
                total.update(vars(counts))
        return Counts(**total)


def parse(text: str) -> MetricsSample:
    models: dict[Key, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    cpu: dict[str, float] = {}
    gpus: dict[str, dict[str, float]] = defaultdict(dict)
    samples = list(_samples(text))
    stages = _stage_outcomes(samples)
    for name, labels, value in samples:
        if stages and labels.get("reason") == ENSEMBLE_REASON and labels["model"] not in stages:
            value /= COUNTS_PER_ENSEMBLE_FAILURE
        if name in _COUNTERS and "model" in labels:  # Summed over GPUs and failure reasons.
            models[labels["model"], labels.get("version", "")][_COUNTERS[name]] += value
        elif name.startswith("nv_cpu_"):
            cpu[name.removeprefix("nv_cpu_")] = value
        elif name.startswith("nv_gpu_"):
            gpus[labels.get("gpu_uuid", "")][name.removeprefix("nv_gpu_")] = value
    for (model, _), counts in models.items():
        # Triton takes any answer of a stage for a success, so the stage's own counts replace that.
        counts["successes"] = stages[model]["ok"] if model in stages else counts["timed"]
        if model in stages:
            counts["failures"] += sum(stages[model].values()) - stages[model]["ok"]
    # Triton gives no index, and its order is not nvidia-smi's, so a GPU goes by its UUID's start.
    gauges = {"CPU": cpu} | {uuid[:_UUID_SHOWN] or "GPU": gpus[uuid] for uuid in sorted(gpus)}
    devices = tuple(
        Device(name, *map(found.get, _GAUGES)) for name, found in gauges.items() if found
    )
    return MetricsSample({key: Counts(**counts) for key, counts in sorted(models.items())}, devices)


def _stage_outcomes(
    samples: Iterable[tuple[str, dict[str, str], float]],
) -> dict[str, dict[str, float]]:
    """Our own counts, by stage and outcome. Empty for a server that has none of our stages."""
    stages: dict[str, dict[str, float]] = {}
    for name, labels, value in samples:
        if name == REQUESTS.removesuffix("_total"):
            stages.setdefault(labels["stage"], defaultdict(float))[labels["outcome"]] += value
    return stages


def read_metrics(target: Target) -> tuple[MetricsSample, float]:
    """Scrape the server's metrics. Returns them, and the seconds that the scrape took."""
    reply = scrape(target)
    try:
        sample = parse(reply.body.decode() if reply.status == 200 else "")
    except (ValueError, LookupError):
        sample = MetricsSample({}, ())
    if not (sample.models or sample.devices):
        raise ServerError(f"{target.metrics_url} gave no Triton metrics (HTTP {reply.status})")
    return sample, reply.seconds


class Rates:
    """Each model's requests per second, over the last few seconds of samples."""

    def __init__(self) -> None:
        self._history: deque[tuple[float, MetricsSample]] = deque()

    def add(self, sample: MetricsSample, now: float | None = None) -> dict[Key, float]:
        """Returns the rates. A model has none in its first sample, or after its counters reset."""
        now = time.monotonic() if now is None else now
        while self._history and now - self._history[0][0] > _RATE_SECONDS:
            self._history.popleft()
        rates = {}
        for key, counts in sample.models.items():
            later = counts.requests
            for then, earlier in reversed(self._history):
                if key not in earlier.models or earlier.models[key].requests > later:
                    break
                later = earlier.models[key].requests
                rates[key] = (counts.requests - later) / max(now - then, 1e-3)
        self._history.append((now, sample))
        return rates


def _samples(text: str) -> Iterable[tuple[str, dict[str, str], float]]:
    # Use the family's name, which is Triton's: the parser adds `_total` to a counter's samples.
    for family in text_string_to_metric_families(text):
        for sample in family.samples:
            if math.isfinite(sample.value):
                yield family.name, sample.labels, sample.value
