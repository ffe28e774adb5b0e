"""Writes boxes as MOTChallenge text, which TrackEval scores."""

from pathlib import Path
from typing import TextIO

from tritonpipe.video.job import VideoFrame


class MotWriter:
    """The file is created at the first frame, so a run that is refused leaves an old one alone."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._file: TextIO | None = None

    def write(self, frame: VideoFrame) -> None:
        if self._file is None:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._file = self._path.open("w", encoding="ascii")
        for found in frame.detections:
            x1, y1, x2, y2 = found.box
            self._file.write(
                f"{frame.frame + 1},{found.track_id or -1},"
                f"{x1:.2f},{y1:.2f},{x2 - x1:.2f},{y2 - y1:.2f},{found.score:.4f},-1,-1,-1\n"
            )
        self._file.flush()

    def close(self) -> None:
        if self._file:
            self._file.close()
