"""Decodes on a thread of its own. A recording waits for its consumer; a live source does not."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass
from fractions import Fraction

from tritonpipe.errors import InvalidInput
from tritonpipe.video.audio import Sound
from tritonpipe.video.job import VideoJob
from tritonpipe.video.source import Decoded, VideoSource

_AHEAD = 8
"""How many frames of a recording are decoded before they are asked for."""
_BURST = 64
"""How many frames of a live source may wait, as networks deliver them in bursts."""
_STALE = 0.5
"""A live frame that has waited for this many seconds gives way to a newer one."""
_LONGEST_PAUSE = 2.0


@dataclass(frozen=True)
class Arrival:
    number: int
    frame: Decoded
    at: float


class Reader:
    """Takes over `source`, and closes it."""

    def __init__(self, source: VideoSource, job: VideoJob, hear: Callable[[Sound], None]) -> None:
        self._job, self._hear, self._live = job, hear, source.live
        self._waiting: deque[Arrival] = deque(maxlen=_BURST)
        self._changed = threading.Condition()
        self._closed = threading.Event()
        self._ended = False
        self.error: Exception | None = None
        """Why the frames ended early."""
        self._thread = threading.Thread(target=self._read, args=[source], daemon=True)
        self._thread.start()

    def take(self, *, wait: bool) -> Arrival | None:
        """The next frame. None at the end, or without `wait` if there is none yet."""
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._ended or not wait)
            stale = time.monotonic() - _STALE
            while self._live and len(self._waiting) > 1 and self._waiting[0].at < stale:
                self._waiting.popleft()
            self._changed.notify_all()
            return self._waiting.popleft() if self._waiting else None

    def close(self) -> None:
        with self._changed:
            self._closed.set()
            self._changed.notify_all()
        self._thread.join(1)  # One that waits for the network ends when that times out.

    def _read(self, source: VideoSource) -> None:
        try:
            with closing(self._frames(source)) as frames:
                for number, frame in enumerate(frames):
                    with self._changed:
                        self._changed.wait_for(self._has_room)
                        if self._closed.is_set():
                            return
                        self._waiting.append(Arrival(number, frame, time.monotonic()))
                        self._changed.notify_all()
        except Exception as error:
            self.error = error
        finally:
            with self._changed:
                self._ended = True
                self._changed.notify_all()

    def _has_room(self) -> bool:
        return self._live or len(self._waiting) < _AHEAD or self._closed.is_set()

    def _frames(self, source: VideoSource) -> Generator[Decoded, None, None]:
        while True:
            last, origin = source.first, math.inf
            try:
                with source:
                    for last in source.frames(self._hear):
                        # By the promptest frame, for a decoder gives up its last ones late.
                        origin = min(origin, time.monotonic() - float(last.time))
                        yield last
            except InvalidInput:
                if not self._live:
                    raise
            if not self._live or self._closed.is_set():
                return
            source = self._reconnect(source, last.time + last.duration, origin + last.time)

    def _reconnect(self, lost: VideoSource, end: Fraction, seen: float) -> VideoSource:
        """The source again, with its times carried on across the gap."""
        name, patience = lost.location.name, self._job.reconnect
        if patience:
            self._job.show(f"Lost {name}; reconnecting for up to {patience:g} s.")
        deadline, pause = time.monotonic() + patience, 0.1
        while time.monotonic() < deadline and not self._closed.wait(pause):
            gap = Fraction(round((time.monotonic() - seen) * 1000), 1000)
            try:
                source = VideoSource(lost.location, resume_at=end + gap)
            except InvalidInput:
                pause = min(2 * pause, _LONGEST_PAUSE)
            else:
                self._job.show(f"Reconnected to {name} after {float(gap):.1f} s.")
                return source
        raise InvalidInput(f"{name}: the stream ended, and was not back within {patience:g} s")
