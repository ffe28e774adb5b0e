"""Detects a truncated recording, which FFmpeg treats as a normal end of file."""

import av
from av.container import InputContainer

_TOLERANCE = 0.25
"""Seconds by which an intact file's packets may fall short of its stated duration."""


class TruncationCheck:
    def __init__(self, container: InputContainer, video: av.VideoStream) -> None:
        self._container, self._video = container, video
        self._packets = 0
        self._reached = 0.0
        self.damaged = 0
        """How many video packets could not be decoded."""

    def add_packet(self, packet: "av.Packet[av.stream.Stream]") -> None:
        timestamp = packet.dts if packet.pts is None else packet.pts
        if timestamp is not None and packet.time_base:
            end = float((timestamp + (packet.duration or 0)) * packet.time_base)
            self._reached = max(self._reached, end)
        self._packets += packet.stream.index == self._video.index and packet.size > 0

    def problem(self) -> str | None:
        """What was wrong with the recording, once all of it has been read."""
        if self._cut_short():
            return "the video is truncated"
        if self.damaged:
            return f"the video is truncated or damaged: {self.damaged} of its frames had errors"
        return None

    def _cut_short(self) -> bool:
        container, video = self._container, self._video
        match container.format.name.split(",")[0]:
            case "mov":
                return self._packets < sum(entry.size > 0 for entry in video.index_entries)
            case "avi":  # FFmpeg scales its duration to the bytes that are there.
                stated = float(video.frames * (video.time_base or 0))
            case "matroska" | "flv":
                stated = (container.duration or 0) / av.time_base
            case _:  # Bare streams state no length.
                return False
        return self._reached < stated - max(_TOLERANCE, 1 / float(video.guessed_rate or 1))
