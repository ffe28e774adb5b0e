"""Logs the requests that Triton fails without a stage's answer, as far as its metrics tell."""

import math
import re
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from urllib.parse import quote

import urllib3

from tritonpipe.contract.logs import Level, LogEntry
from tritonpipe.contract.metrics import (
    COUNTS_PER_ENSEMBLE_FAILURE,
    ENSEMBLE_REASON,
    REQUESTS,
    permanent_name,
)
from tritonpipe.server.addresses import Addresses

_POLL_SECONDS = 2
_SAMPLE = re.compile(rf"^(nv_inference_request_failure|{REQUESTS})\{{(.*)\}} (\S+)$", re.M)
_LABEL = re.compile(r'(\w+)="(.*?)"')
_CAUSES: dict[str, tuple[Level, str, str]] = {
    "REJECTED": ("warning", "timeout", "waited too long in the queue"),
    "CANCELED": ("warning", "cancelled", "were cancelled by their callers"),
    "BACKEND": ("error", "backend", "failed, since the model's process died, or raised"),
}

Failures = Counter[tuple[str, str]]
"""By model, and by Triton's reason or our outcome."""


class DroppedRequests:
    def __init__(self, members: Callable[[str], list[str]]) -> None:
        """`members` names the models of an ensemble's steps."""
        self._members = members
        self._totals: Failures = Counter()
        self._pipelines: dict[str, str] = {}
        self._previous: Counter[str] = Counter()

    def entries(self, metrics: str) -> Iterator[LogEntry]:
        """What has been dropped since the last reading of the metrics."""
        new = self._increase(metrics)
        by_model: Counter[str] = Counter()
        for (model, reason), count in new.items():
            per_failure = COUNTS_PER_ENSEMBLE_FAILURE if reason == ENSEMBLE_REASON else 1
            by_model[model] += math.ceil(count / per_failure)
            if reason in _CAUSES:
                level, name, cause = _CAUSES[reason]
                stage = permanent_name(model)
                place = {"pipeline": self._pipelines.get(stage, ""), "stage": stage}
                yield _entry(level, place, name, count, f"{count} requests {cause}")

        # Triton counts a full queue on the ensemble alone: it is what the members do not explain.
        # A member counts a failure before its ensemble does, so perhaps in the previous reading.
        previous, self._previous = self._previous, by_model
        for model in (model for model, reason in new if reason == ENSEMBLE_REASON):
            members = {permanent_name(name) for name in self._members(model)}
            early = max(0, sum(previous[name] for name in members) - previous[model])
            count = by_model[model] - sum(by_model[name] for name in members) - early
            if members and count > 0:
                owners = {self._pipelines[name] for name in members & self._pipelines.keys()}
                place = {"pipeline": owners.pop() if len(owners) == 1 else model, "ensemble": model}
                cause = f"at least {count} requests were refused, as a full queue does"
                yield _entry("warning", place, "refused", count, cause)

    def _increase(self, metrics: str) -> Failures:
        totals: Failures = Counter()
        for name, text, value in _SAMPLE.findall(metrics):
            labels = dict(_LABEL.findall(text))
            if name != REQUESTS:
                totals[labels["model"], labels.get("reason", "")] += int(float(value))
            elif labels["outcome"] != "ok":
                totals[labels["stage"], labels["outcome"]] += int(float(value))
                self._pipelines[labels["stage"]] = labels["pipeline"]
        before, self._totals = self._totals, totals
        # A total that has fallen has started again from 0.
        return +Counter({k: n - before[k] if n >= before[k] else n for k, n in totals.items()})


def _entry(level: Level, place: dict[str, str], reason: str, count: int, cause: str) -> LogEntry:
    fields = {"event": "requests_dropped", **place, "reason": reason}
    return LogEntry(level, cause, **fields, count=count)


@contextmanager
def logging_dropped_requests(addresses: Addresses, show: Callable[[str], None]) -> Iterator[None]:
    def members(model: str) -> list[str]:
        config = _get(f"{addresses.http_url}/v2/models/{quote(model, safe='')}/config").json()
        return [
            step["model_name"] for step in config.get("ensemble_scheduling", {}).get("step", ())
        ]

    def poll() -> None:
        dropped = DroppedRequests(members)
        while not stopping.wait(_POLL_SECONDS):
            # The supervisor reports a Triton that does not answer.
            with suppress(urllib3.exceptions.HTTPError, ValueError, OSError):
                for entry in dropped.entries(_get(addresses.metrics_url).data.decode()):
                    show(entry)

    stopping = threading.Event()
    threading.Thread(target=poll, daemon=True).start()
    try:
        yield
    finally:
        stopping.set()


def _get(url: str) -> urllib3.BaseHTTPResponse:
    # A connection that stayed open would hold up Triton's shutdown.
    with urllib3.PoolManager(retries=False, timeout=_POLL_SECONDS) as pool:
        return pool.request("GET", url, headers={"Connection": "close"})
