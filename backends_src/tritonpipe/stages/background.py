"""Answers a stage's heavy requests on a thread of their own, so that the others need not wait."""

import ctypes
import logging
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from tritonpipe.stages.redaction import safe_traceback

# Triton's queue no longer counts these, so they need a bound of their own.
_BACKLOG = 16

log = logging.getLogger(__name__)


class Background:
    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1)
        self._room = threading.Semaphore(_BACKLOG)

    def submit(self, work: Callable[[], None]) -> None:
        """Waits while the backlog is full, so that Triton's bounded queue takes up the rest."""
        self._room.acquire()
        self._thread.submit(self._run, [work])

    def finish(self) -> None:
        self._thread.shutdown()

    def _run(self, holder: list[Callable[[], None]]) -> None:
        try:
            holder.pop()()  # Popped, so that its request is freed before the heap is trimmed.
        except Exception as error:
            log.error("a heavy request could not be answered\n%s", safe_traceback(error))
        finally:
            self._room.release()
        with suppress(OSError, AttributeError):  # Only glibc has it.
            ctypes.CDLL(None).malloc_trim(0)
