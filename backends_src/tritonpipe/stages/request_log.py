"""A stage's log entries about its requests: each failure, and on request every one."""

from collections.abc import Callable
from dataclasses import asdict
from functools import partial

from tritonpipe.contract.logs import Level, LogEntry, RateLimit
from tritonpipe.contract.metrics import Outcome, StageLabels
from tritonpipe.errors import InvalidInput, TritonpipeError, Unavailable
from tritonpipe.stages.redaction import safe_cause, safe_traceback
from tritonpipe.stages.stage import Reply

_LEVELS: dict[Outcome, Level] = {"invalid": "warning", "timeout": "warning", "error": "error"}
_MAX_ID_CHARACTERS = 128


def outcome_of(result: Reply | TritonpipeError) -> Outcome:
    if isinstance(result, Unavailable):
        return "timeout"
    if isinstance(result, TritonpipeError):
        return "invalid" if isinstance(result, InvalidInput) else "error"
    return "ok"


class RequestLog:
    def __init__(self, labels: StageLabels, write: Callable[[LogEntry], None]) -> None:
        self._labels, self._write = asdict(labels), write
        # One limit for each outcome, so that a flood of bad input hides no fault of the server.
        self._limits = {outcome: RateLimit(partial(self._omitted, outcome)) for outcome in _LEVELS}

    def failed(self, request_id: str, error: TritonpipeError) -> None:
        outcome = outcome_of(error)
        if self._limits[outcome].admits():
            fields = self._fields("request_failed", request_id, outcome)
            if outcome == "error":
                fields["traceback"] = safe_traceback(error)
            self._write(LogEntry(_LEVELS[outcome], safe_cause(error), **fields))

    def answered(self, request_id: str, outcome: Outcome, batch: int, seconds: float) -> None:
        """An entry of the access log. `batch` requests took those `seconds` together."""
        fields = self._fields("request", request_id, outcome)
        milliseconds = round(seconds * 1000, 2)
        self._write(LogEntry("info", "answered", **fields, batch=batch, batch_ms=milliseconds))

    def flush(self) -> None:
        for limit in self._limits.values():
            limit.flush()

    def _fields(self, event: str, request_id: str, outcome: Outcome) -> dict[str, str]:
        request_id = request_id[:_MAX_ID_CHARACTERS]
        return {"event": event, **self._labels, "request_id": request_id, "outcome": outcome}

    def _omitted(self, outcome: Outcome, count: int) -> None:
        fields = {"event": "lines_omitted", **self._labels, "outcome": outcome}
        message = f"{count} more failed requests were not logged"
        self._write(LogEntry(_LEVELS[outcome], message, **fields, count=count))
