"""Reads Triton's log, and picks out what a user needs to see."""

import json
import re
import threading
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress

from tritonpipe.contract.logs import LogEntry, LogOptions, RateLimit
from tritonpipe.errors import LOG_MARK
from tritonpipe.machine import driver_status

_ENTRY = re.compile(r"([IWE])\d{4} [\d:.]+ \d+ [\w.]+:\d+\] (.*)")
_FAILED = re.compile(
    r"(?:failed to load|load failed for model) '(.+?)':? version \d+(?: is at \w+ state)?: "
    r"(?:[\w ]+: )?(?:TritonModelException: )?(.*)",
    re.S,
)
# Triton reports these on every machine that has no GPU.
_HARMLESS = re.compile(
    r"CUDA driver|cudaDeviceGetAttribute|DCGM|NVML|pinned (system )?memory|CUDA memory pool"
    r"|CudaDriverHelper|CUDA-capable|GPU metrics|CUDA devices"
    # And these of a stage's ensembles, while the stage is restarting.
    r"|contains models that are not available"
)
# Skipped, because Triton then logs the failure of the whole model, with the same cause.
_REPEATED = "ERROR: Failed to create instance"
# Triton's tables, and the frames of Python's importer.
_CLUTTER = re.compile(r"$|[+|]|\s*<frozen importlib")
# Triton's report of an exception from a model's `execute`, whose message may quote a request.
_RAISED = re.compile(
    r"(Failed to process the request\(s\) for model .*?, message: [\w.]+): .*?"
    r"(\n\nAt:(?!.*\n\nAt:).*)?",
    re.S,
)
# A shorter key would be found by chance in ids, and hiding it there would give it away.
_SHORTEST_KEY_IN_ID = 8


class Log:
    def __init__(
        self,
        lines: Iterable[str],
        show: Callable[[str], None],
        keys: Iterable[str] = (),
        options: LogOptions | None = None,
    ) -> None:
        """With no `options`, the stages' events, such as failed requests, are not shown."""
        self.live = False
        """Whether to show errors as they come. Until then they are kept, to explain a bad start."""
        self.load_failed = threading.Event()
        self._show, self._keys = show, list(keys)
        self._options = options
        self._error_limit = RateLimit(self._errors_omitted)
        self._failures: deque[str] = deque(maxlen=6)
        self._errors: deque[str] = deque(maxlen=6)
        self._other: deque[str] = deque(maxlen=6)
        self._reader = threading.Thread(target=self._read, args=(lines,), daemon=True)
        self._reader.start()

    def cause(self, fallback: str) -> str:
        """Why Triton exited: its last errors, or with none, its last output and `fallback`."""
        self._reader.join(timeout=2)
        return "\n".join(dict.fromkeys(self._failures or self._errors or [*self._other, fallback]))

    def _read(self, lines: Iterable[str]) -> None:
        for line in lines:
            # Triton blocks when nobody reads its output, so nothing may end this loop.
            with suppress(OSError):
                self._handle_line(self._redact_keys(line.rstrip()))

    def _redact_keys(self, line: str) -> str:
        """Hide API keys: they are in Triton's options, and it quotes an option that it refuses."""
        for key in self._keys:
            line = line.replace(f"key={key}", "key=…")
        return line

    def _handle_line(self, line: str) -> None:
        entry = _ENTRY.match(line)
        level, message = (entry[1], _unescaped(entry[2])) if entry else ("", line)
        if message.startswith(LOG_MARK):
            self._stage_entry(message.removeprefix(LOG_MARK).strip())
        elif failure := load_failure(message):
            self._failures.append(failure)  # Whoever asked for the load reports it.
            self.load_failed.set()
        elif level == "E" and not _HARMLESS.search(message) and not message.startswith(_REPEATED):
            self._error(message)
        elif not level and not _CLUTTER.match(line):  # A model's own prints.
            self._other.append(line)
            if self.live:
                self._show(LogEntry("info", line))
        elif level and self._options and self._options.level == "debug":
            # Only the first line, since a table may wrap a key over several.
            self._show(LogEntry("debug", message.strip().partition("\n")[0]))

    def _stage_entry(self, text: str) -> None:
        # A stage writes plain text only as it exits.
        entry = LogEntry.from_json(text) or LogEntry("error", text)
        if request_id := entry.fields.get("request_id"):
            for key in self._keys:
                if len(key) >= _SHORTEST_KEY_IN_ID and key in str(request_id):
                    fields = {**entry.fields, "request_id": "…"}
                    entry = LogEntry(entry.level, entry.message, entry.time, **fields)
        if self._options or "event" not in entry.fields:
            self._show(entry)

    def _error(self, message: str) -> None:
        if raised := _RAISED.fullmatch(message):
            message = f"{raised[1]}: …{raised[2] or ''}"
        self._errors.append(message)
        if self.live and self._error_limit.admits():
            # Indented, so that a newline in a request's id can't start a line of its own.
            self._show(LogEntry("error", "\n    ".join(filter(None, message.splitlines()))))

    def _errors_omitted(self, count: int) -> None:
        message = f"{count} more of Triton's errors were not logged"
        self._show(LogEntry("error", message, event="lines_omitted", count=count))


def _unescaped(message: str) -> str:
    with suppress(ValueError):
        return str(json.loads(message)) if message.startswith('"') else message
    return message


def load_failure(message: str) -> str | None:
    """Returns "MODEL: CAUSE" if the message reports a failed load, and None otherwise."""
    if not (failed := _FAILED.match(message)):
        return None
    cause = failed[2].partition("\n\nAt:")[0].strip("; \n")
    if cause.endswith("no GPUs are available"):
        cause = f"device is cuda, but Triton found no GPU; {driver_status()}"
    return f"{failed[1]}: {cause}"
