"""What is said of a source at the end of a run."""

import time
from collections import Counter
from collections.abc import Iterator, Mapping

from tritonpipe.video.job import VideoFrame
from tritonpipe.vision.counting import Dwell


class Summary:
    def __init__(self) -> None:
        self._start = self._end = time.perf_counter()
        self.frames = 0
        self._inferred = 0
        self._most: Counter[str] = Counter()
        self._dropped = 0
        self._lines: Mapping[str, Mapping[str, Mapping[str, int]]] = {}
        self._dwell: Mapping[str, Mapping[str, Dwell]] = {}

    def add(self, frame: VideoFrame) -> None:
        self.frames += 1
        self._inferred += frame.inferred
        self._most |= Counter(frame.counts)
        self._end = time.perf_counter()
        self._dropped = frame.frame + 1 - self.frames
        self._lines, self._dwell = frame.lines, frame.dwell

    def __str__(self) -> str:
        seconds = self._end - self._start
        text = f"{_several(self.frames, 'frame')} in {seconds:.1f} s"
        text += f" ({self.frames / (seconds or 1):.1f} a second)"
        if self._inferred != self.frames:
            text += f", {self._inferred} of them inferred"
        if self._dropped:
            text += f"; dropped {_several(self._dropped, 'frame')} to keep up with the live source"
        most = _by_label(self._most)
        most = f"Most in one frame: {most}." if most else "No objects were found."
        return "\n".join([f"{text}.", most, *self._counts()])

    def _counts(self) -> Iterator[str]:
        for name, directions in self._lines.items():
            totals = (
                f"{way} {sum(counts.values())}" + (f" ({_by_label(counts)})" if counts else "")
                for way, counts in directions.items()
            )
            yield f"Line {name}: {', '.join(totals)}."
        for name, by_label in self._dwell.items():
            if not by_label:
                yield f"Zone {name}: no visits."
            for label, dwell in sorted(by_label.items()):
                yield (
                    f"Zone {name}: {label}, {_several(dwell.visits, 'visit')}; dwell time mean"
                    f" {dwell.mean:.1f} s, longest {dwell.longest:.1f} s,"
                    f" total {dwell.total:.1f} s."
                )


def _by_label(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{label} {count}" for label, count in Counter(counts).most_common())


def _several(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"
