"""The log entries that stages and `serve` write, as text and as JSON, and their rate limit."""

import json
import re
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal, Self, get_args

Level = Literal["debug", "info", "warning", "error"]
LEVELS: tuple[Level, ...] = get_args(Level)
Format = Literal["text", "json"]

STAGE_LOG_VARIABLE = "TRITONPIPE_STAGE_LOG"
"""Set by `serve`, which reads the stages' entries as JSON: "access" for every request's too."""

_BARE_VALUE = re.compile(r"[\w.:/@+-]+", re.ASCII)


@dataclass(frozen=True)
class LogOptions:
    level: Level = "info"
    format: Format = "text"
    access: bool = False

    def arguments(self) -> list[str]:
        """The flags of `serve` that differ from the defaults, so that an older image still runs."""
        return [
            *([f"--log-level={self.level}"] if self.level != LogOptions.level else []),
            *([f"--log-format={self.format}"] if self.format != LogOptions.format else []),
            *(["--access-log"] if self.access else []),
        ]


class LogEntry(str):
    """A message with a level and named fields. As a string, it is the entry's text form.

    So it passes through any callback that takes lines. An entry with an `event` field is written
    as `TIME LEVEL EVENT name=value…: message`, on one line but for an indented traceback.
    """

    level: Level
    message: str
    time: str
    fields: Mapping[str, Any]

    def __new__(cls, level: Level, message: str, time: str = "", **fields: Any) -> Self:
        time = time or datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        if "event" in fields:
            text = _event_text(f"{time} {level}", message, fields)
        else:
            text = f"{fields['stage']}: {message}" if "stage" in fields else message
        entry = super().__new__(cls, text)
        entry.level, entry.message, entry.time, entry.fields = level, message, time, fields
        return entry

    @classmethod
    def from_json(cls, line: str) -> Self | None:
        """None for a line that `to_json` did not write."""
        try:
            entry = cls(**json.loads(line))
        except (ValueError, TypeError, RecursionError):
            return None
        return entry if entry.level in LEVELS and isinstance(entry.message, str) else None

    def to_json(self) -> str:
        """One line of ASCII."""
        head = {"time": self.time, "level": self.level, "message": self.message}
        return json.dumps({**head, **self.fields})


def _event_text(head: str, message: str, fields: Mapping[str, Any]) -> str:
    pairs = (
        f"{name}={value if _BARE_VALUE.fullmatch(str(value)) else json.dumps(value)}"
        for name, value in fields.items()
        if name not in ("event", "traceback")
    )
    line = f"{head} {fields['event']} {' '.join(pairs)}: {' '.join(str(message).split())}"
    return "\n    ".join([line, *str(fields.get("traceback", "")).splitlines()])


class RateLimit:
    """Admits `LINES` lines in `SECONDS`, and then reports how many more there were."""

    LINES, SECONDS = 50, 10

    def __init__(self, report_omitted: Callable[[int], None]) -> None:
        self._report_omitted = report_omitted
        self._lock = threading.Lock()
        self._seen = 0

    def admits(self) -> bool:
        with self._lock:
            if not self._seen:
                # A timer, so that the count is reported even if no line follows the flood.
                timer = threading.Timer(self.SECONDS, self.flush)
                timer.daemon = True
                timer.start()
            self._seen += 1
            return self._seen <= self.LINES

    def flush(self) -> None:
        with self._lock:
            omitted, self._seen = self._seen - self.LINES, 0
        if omitted > 0:
            self._report_omitted(omitted)
