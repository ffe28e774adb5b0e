"""The options of a video run, the result for each frame, and the run's summary."""

import logging
import os
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from tritonpipe.contract.results import Detections
from tritonpipe.contract.tensors import Array
from tritonpipe.errors import InvalidInput


@dataclass(frozen=True)
class VideoJob:
    source: str | os.PathLike[str]
    """A file, or a file://, http:// or rtsp:// URI."""
    out: str | os.PathLike[str] | None = None
    """The annotated MP4. It is complete once the iterator is exhausted or closed."""
    every: int = 1
    """Infer on every Nth frame, and carry the boxes between."""
    limit: int | None = None
    """Stop after this many frames."""
    count: str | Sequence[str | int] | None = None
    """The classes that the banner counts; by default persons and vehicles."""
    reconnect: float = 30
    """For how many seconds to try to get a lost live source back."""
    show: Callable[[str], None] = logging.getLogger(__name__).warning
    """Called with a message when a live source is lost, and when it is back."""

    def __post_init__(self) -> None:
        for name, value in (("every", self.every), ("limit", self.limit)):
            if value is not None and value < 1:
                raise InvalidInput(f"{name}: expected at least 1, got {value}")


@dataclass(frozen=True)
class VideoFrame(Detections):
    frame: int
    """The frame's index in the source, from 0. A live source skips those of dropped frames."""
    time: float
    """Seconds since the first frame."""
    inferred: bool
    """False if the detections are carried over from an earlier frame."""
    pixels: Array = field(repr=False, compare=False)
    """RGB [H,W,3], upright, with nothing drawn on it."""

    @property
    def counts(self) -> dict[str, int]:
        """How many detections each label has."""
        return dict(Counter(found.label for found in self.detections))

    def record(self) -> dict[str, Any]:
        """Every field but the pixels, for a line of JSON."""
        names = ("frame", "time", "width", "height", "inferred", "detections", "counts")
        return {name: getattr(self, name) for name in names}


class Summary:
    def __init__(self) -> None:
        self._start = time.monotonic()
        self.frames = 0
        self._inferred = 0
        self._dropped = 0
        self._most: Counter[str] = Counter()

    def add(self, frame: VideoFrame) -> None:
        self.frames += 1
        self._inferred += frame.inferred
        self._dropped = frame.frame + 1 - self.frames
        self._most |= Counter(frame.counts)

    def __str__(self) -> str:
        seconds = time.monotonic() - self._start
        text = f"{_frames(self.frames)} in {seconds:.1f} s ({self.frames / seconds:.1f} a second)"
        if self._inferred != self.frames:
            text += f", {self._inferred} of them inferred"
        if self._dropped:
            text += f"; dropped {_frames(self._dropped)} to keep up with the live source"
        most = ", ".join(f"{label} {count}" for label, count in self._most.most_common())
        return f"{text}.\n" + (f"Most in one frame: {most}." if most else "No objects were found.")


def _frames(count: int) -> str:
    return f"{count} frame{'s' * (count != 1)}"
