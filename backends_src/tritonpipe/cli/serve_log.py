"""Writes `serve`'s log to stderr: the entries of one level and above, as text or as JSON."""

import io
import re
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout

from typer import Exit

from tritonpipe.cli.terminal import printable, say
from tritonpipe.contract.logs import LEVELS, LogEntry, LogOptions
from tritonpipe.errors import TritonpipeError

_SEVERITY = re.compile(r"(?:.*?: )??(warning|error): ")
# These are asked for by name, or tell where the server is, so every level shows them.
_ALWAYS_SHOWN = ("request", "ready")


class ServeLog:
    def __init__(self, options: LogOptions) -> None:
        self._options, self._stream = options, sys.stderr
        self._lock = threading.Lock()

    def show(self, line: str) -> None:
        """A plain line is info, unless it calls itself a warning or an error."""
        entry = line if isinstance(line, LogEntry) else _entry(line)
        below = LEVELS.index(entry.level) < LEVELS.index(self._options.level)
        if below and entry.fields.get("event") not in _ALWAYS_SHOWN:
            return
        if self._options.format == "json":
            self._write(entry.to_json())
        elif "event" in entry.fields:  # Styling would cost more than a light request does.
            self._write(printable(entry))
        else:
            with self._lock:
                say(entry)

    @contextmanager
    def capturing(self) -> Iterator[None]:
        """For JSON, make entries of all that this process prints, and of the error that ends it."""
        if self._options.format != "json":
            yield
            return
        lines = _Lines(self)
        try:
            with redirect_stdout(lines), redirect_stderr(lines):
                yield
        except Exception as error:
            expected = isinstance(error, TritonpipeError | OSError)
            self.show(LogEntry("error", str(error) if expected else traceback.format_exc()))
            raise Exit(1) from None

    def _write(self, text: str) -> None:
        with self._lock:
            self._stream.write(f"{text}\n")
            self._stream.flush()


def _entry(line: str) -> LogEntry:
    named = _SEVERITY.match(line)
    return LogEntry(next((level for level in LEVELS if named and named[1] == level), "info"), line)


class _Lines(io.StringIO):
    """A text stream that logs each line written to it."""

    def __init__(self, log: ServeLog) -> None:
        super().__init__()
        self._log, self._unfinished = log, ""

    def write(self, text: str) -> int:
        *lines, self._unfinished = (self._unfinished + text).split("\n")
        for line in filter(str.strip, lines):
            self._log.show(line)
        return len(text)
