"""Tracks and counts the objects of one source, frame by frame."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from tritonpipe.contract.results import Detection
from tritonpipe.video.job import VideoFrame, VideoJob
from tritonpipe.video.reader import Arrival
from tritonpipe.video.source import VideoSource
from tritonpipe.vision.counting import ObjectCounter
from tritonpipe.vision.framing import Size
from tritonpipe.vision.tracking import Tracker

_TOP_K = 1000
"""Enough that the low-scoring boxes of a crowd are not cut off."""
_MIN_AGE_IN_INFERENCES = 3
"""However rarely frames are inferred, a track outlives this many."""


class SourceTracks:
    def __init__(self, job: VideoJob, options: Mapping[str, Any], source: VideoSource) -> None:
        """The `score_threshold` of `options` is the score that starts a track."""
        fps, threshold = float(source.rate), options.get("score_threshold")
        self._max_age = max(Tracker().max_age, _MIN_AGE_IN_INFERENCES * job.every / fps)
        self._tracker = Tracker(fps, max_age=self._max_age, start_score=threshold)
        self.options = {
            **options,
            "score_threshold": self._tracker.min_score,
            "top_k": _TOP_K if options.get("top_k") is None else options["top_k"],
        }
        """What to ask of the server."""
        self.counter = ObjectCounter(*job.regions(), source.size)
        self._size, self._connection = source.size, 0
        self._inferred_at: float | None = None
        self._tracked: tuple[Detection, ...] = ()

    def update(self, frame: VideoFrame, arrival: Arrival) -> VideoFrame:
        """The frame with only its tracked detections, and with the counts."""
        counter, size = self.counter, Size(frame.height, frame.width)
        # The first frame after a reconnect is always inferred.
        reconnected, self._connection = arrival.connection != self._connection, arrival.connection
        if frame.inferred:
            elapsed = None if self._inferred_at is None else frame.time - self._inferred_at
            # Frames that a slow server made us drop are no sign that an object has gone.
            wait = 0 if reconnected else elapsed or 0
            self._tracker.max_age = max(self._max_age, _MIN_AGE_IN_INFERENCES * wait)
            if size != self._size:  # Boxes of frames of two sizes can't be compared.
                elapsed, self._size = math.inf, size
            self._tracked = self._tracker.update(frame, elapsed).detections
            self._inferred_at = frame.time
            counter.keep_only(self._tracker.alive)
        if reconnected:
            counter.break_paths()
        frame = replace(frame, detections=self._tracked)
        counter.update(frame, frame.time, float(arrival.frame.duration))
        return replace(
            frame, lines=counter.crossings(), zones=counter.occupancy(), dwell=counter.dwell()
        )
