"""Reads Triton's log, and picks out what a user needs to see."""

import json
import re
import threading
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress

from tritonpipe.errors import LOG_MARK

_ENTRY = re.compile(r"([IWE])\d{4} [\d:.]+ \d+ [\w.]+:\d+\] (.*)")
_FAILED = re.compile(
    r"failed to load '(.+?)' version \d+: (?:[\w ]+: )?(?:TritonModelException: )?(.*)", re.S
)
# Triton reports these on every machine that has no GPU.
_HARMLESS = re.compile(
    r"CUDA driver|cudaDeviceGetAttribute|DCGM|NVML|pinned (system )?memory|CUDA memory pool"
    r"|CudaDriverHelper|CUDA-capable|GPU metrics|CUDA devices"
)


class Log:
    def __init__(self, lines: Iterable[str], show: Callable[[str], None]) -> None:
        self.live = False
        """While false, errors are only kept: they will be the cause of a failed start."""
        self.load_failed = threading.Event()
        self._show = show
        self._errors: deque[str] = deque(maxlen=6)
        self._other: deque[str] = deque(maxlen=6)
        self._reader = threading.Thread(target=self._read, args=(lines,), daemon=True)
        self._reader.start()

    def cause(self) -> str:
        """The last errors, once Triton has gone."""
        self._reader.join(timeout=2)
        return "\n".join(dict.fromkeys(self._errors or self._other))

    def _read(self, lines: Iterable[str]) -> None:
        for line in lines:
            # Triton blocks when nobody reads its output, so nothing may end this loop.
            with suppress(OSError):
                self._take(line.rstrip())

    def _take(self, line: str) -> None:
        entry = _ENTRY.match(line)
        level, message = (entry[1], _unescaped(entry[2])) if entry else ("", line)
        if message.startswith(LOG_MARK):
            self._show(message.removeprefix(LOG_MARK).strip())
        elif failed := _FAILED.match(message):
            self._error(f"{failed[1]}: {_without_traceback(failed[2])}")
            self.load_failed.set()
        elif level == "E" and not _HARMLESS.search(message):
            self._error(message)
        elif not level and line and line[0] not in "+|":  # Prints, but not Triton's tables.
            self._other.append(line)
            if self.live:
                self._show(line)

    def _error(self, message: str) -> None:
        self._errors.append(message)
        if self.live:
            self._show(message)


def _unescaped(message: str) -> str:
    with suppress(ValueError):
        return str(json.loads(message)) if message.startswith('"') else message
    return message


def _without_traceback(message: str) -> str:
    return message.partition("\n\nAt:")[0].strip()
