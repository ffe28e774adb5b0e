"""Decodes on its own thread. A recording waits for its consumer; a live source drops frames."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass
from fractions import Fraction

from tritonpipe.errors import InvalidInput
from tritonpipe.video.audio import TimedAudio
from tritonpipe.video.job import VideoJob
from tritonpipe.video.source import Decoded, VideoSource

_READ_AHEAD = 8
"""How many frames of a recording are decoded before they are asked for."""
_MAX_BURST = 64
"""How many frames of a live source may wait, as networks deliver them in bursts."""
_STALE_SECONDS = 0.5
"""A live frame that has waited this many seconds is dropped, if there is a newer one."""
_MAX_BACKOFF = 2.0


@dataclass(frozen=True)
class Arrival:
    number: int
    frame: Decoded
    at: float
    connection: int
    """How many times the source had been reconnected."""


class Reader:
    """Takes over `source`, and closes it."""

    def __init__(
        self, source: VideoSource, job: VideoJob, on_audio: Callable[[TimedAudio], None]
    ) -> None:
        self._job, self._on_audio, self._live = job, on_audio, source.live
        self._waiting: deque[Arrival] = deque(maxlen=_MAX_BURST)
        self._changed = threading.Condition()
        self._closed = threading.Event()
        self._ended = False
        self._connection = 0
        self.error: Exception | None = None
        """Why the frames ended early."""
        self._thread = threading.Thread(target=self._read, args=[source], daemon=True)
        self._thread.start()

    def take(self, timeout: float) -> Arrival | None:
        """The next frame. None at the end, or if there is none within `timeout` seconds."""
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._ended, timeout)
            stale = time.monotonic() - _STALE_SECONDS
            while self._live and len(self._waiting) > 1 and self._waiting[0].at < stale:
                self._waiting.popleft()
            self._changed.notify_all()
            return self._waiting.popleft() if self._waiting else None

    @property
    def exhausted(self) -> bool:
        return self._ended and not self._waiting

    def close(self) -> None:
        with self._changed:
            self._closed.set()
            self._changed.notify_all()
        self._thread.join(1)  # A thread blocked on the network ends when the read times out.

    def _read(self, source: VideoSource) -> None:
        try:
            with closing(self._frames(source)) as frames:
                for number, frame in enumerate(frames):
                    with self._changed:
                        self._changed.wait_for(self._has_room)
                        if self._closed.is_set():
                            return
                        arrival = Arrival(number, frame, time.monotonic(), self._connection)
                        self._waiting.append(arrival)
                        self._changed.notify_all()
        except Exception as error:
            self.error = error
        finally:
            with self._changed:
                self._ended = True
                self._changed.notify_all()

    def _has_room(self) -> bool:
        return self._live or len(self._waiting) < _READ_AHEAD or self._closed.is_set()

    def _frames(self, source: VideoSource) -> Generator[Decoded, None, None]:
        while True:
            last, origin = source.first, math.inf
            try:
                with source:
                    for last in source.frames(self._on_audio):
                        # The clock time of the source's time 0, judged by the frame with the least
                        # delay: a decoder releases its last frames late.
                        origin = min(origin, time.monotonic() - float(last.time))
                        yield last
            except InvalidInput:
                if not self._live:
                    raise
            if not self._live or self._closed.is_set():
                return
            source = self._reconnect(source, last.time + last.duration, origin + last.time)
            self._connection += 1

    def _reconnect(self, lost: VideoSource, end: Fraction, seen: float) -> VideoSource:
        """Reopen a lost source, with its frame times continuing across the gap."""
        name, timeout = lost.location.name, self._job.reconnect
        if timeout:
            self._job.show(f"Lost {name}; reconnecting for up to {timeout:g} s.")
        deadline, backoff = time.monotonic() + timeout, 0.1
        while time.monotonic() < deadline and not self._closed.wait(backoff):
            gap = Fraction(round((time.monotonic() - seen) * 1000), 1000)
            try:
                source = VideoSource(lost.location, resume_at=end + gap)
            except InvalidInput:
                backoff = min(2 * backoff, _MAX_BACKOFF)
            else:
                self._job.show(f"Reconnected to {name} after {float(gap):.1f} s.")
                return source
        raise InvalidInput(f"{name}: the stream ended, and was not back within {timeout:g} s")
