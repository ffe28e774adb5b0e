"""The summary of a run."""

import time
from collections import Counter

from tritonpipe.video.job import VideoFrame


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
