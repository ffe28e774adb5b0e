"""One connection to a video: its decoded frames, and its sound."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Self

import av
from av.container import InputContainer
from av.stream import Disposition

from tritonpipe.errors import InvalidInput, blame
from tritonpipe.video.audio import Piece, Sound, can_copy
from tritonpipe.video.locations import Location
from tritonpipe.video.orientation import Orientation
from tritonpipe.video.timestamps import Clock
from tritonpipe.video.truncation import Completeness

_SILENCE = 10
"""A network source that sends nothing for this many seconds is lost."""
_USUAL_RATE = Fraction(25)
_TEXT_ART = ("ansi", "bintext", "idf", "xbin")  # FFmpeg plays even a .txt file as a video.


@dataclass(frozen=True)
class Decoded:
    image: av.VideoFrame
    orientation: Orientation
    time: Fraction
    duration: Fraction


class VideoSource:
    """Opening reads as far as the first frame, so what is no video is refused at once."""

    def __init__(self, location: Location, resume_at: Fraction | None = None) -> None:
        """`resume_at` is the time of the first frame of a live source that was lost."""
        self.location = location
        with blame(location.name):
            self._container = _open(location)
            try:
                self._begin(resume_at)
            except BaseException:
                self.close()
                raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._container.close()

    def _begin(self, resume_at: Fraction | None) -> None:
        container, self._format = self._container, self._container.format.name
        self.video = video = _video_stream(container)
        self.audio = next((s for s in container.streams.audio if s.codec_context), None)
        self.live = bool(resume_at) or (not self.location.path and _endless(container, video))
        self.copy_sound = not self.live and can_copy(self.audio)
        self.rate = Fraction(video.guessed_rate or video.average_rate or _USUAL_RATE)
        seconds = (container.duration or 0) / av.time_base
        self.expected_frames = video.frames or round(seconds * self.rate) or None
        if not self.live:  # Threads that work on several frames hold each of them back.
            video.codec_context.thread_type = "AUTO"

        may_jump = self.live or self._format == "mpegts"
        self._clock = Clock(resume_at or Fraction(0), _SILENCE if may_jump else math.inf)
        self._completeness = Completeness(container, video)
        self._heard: list[Piece] = []
        self._images = self._decode()
        if (first := next(self._images, None)) is None:
            raise InvalidInput("the video has no frame that can be decoded")
        self._completeness.damaged = 0  # A capture may well begin between key frames.
        self._orientation = Orientation.of(first)
        self.first = self._timed(first)

    def frames(self, hear: Callable[[Sound], None]) -> Iterator[Decoded]:
        """Every frame. A recording that is not whole raises an error after its last one."""
        yield self.first
        with blame(self.location.name):
            for image in self._images:
                frame = self._timed(image)
                self._pass_sound(hear)
                yield frame
            self._pass_sound(hear)
            if not self.live and (problem := self._completeness.problem()):
                raise InvalidInput(problem)

    def _timed(self, image: av.VideoFrame) -> Decoded:
        unit = Fraction(self.video.time_base or 0)
        # AVI stores no presentation times, and FFmpeg's guesses at them are out of order.
        stamp = image.dts if self._format == "avi" else image.best_effort_timestamp
        duration = image.duration * unit or 1 / self.rate
        time = self._clock.time(None if stamp is None else stamp * unit, duration)
        return Decoded(image, self._orientation, time, duration)

    def _pass_sound(self, hear: Callable[[Sound], None]) -> None:
        for piece in self._heard:
            if piece.pts is not None and piece.time_base:
                hear(Sound(piece, piece.pts * piece.time_base + self._clock.offset))
        self._heard.clear()

    def _decode(self) -> Iterator[av.VideoFrame]:
        try:
            for packet in self._container.demux():
                self._completeness.saw(packet)
                if packet.stream is self.video:
                    yield from self._images_in(packet)
                elif packet.stream is self.audio:
                    self._listen(packet)
        except av.FFmpegError as error:
            yield from self._images_in(None)
            raise InvalidInput(f"the video is truncated: {_reason(error)}") from None

    def _images_in(self, packet: "av.Packet[Any] | None") -> list[av.VideoFrame]:
        # A decoder that fails on a file's half last packet loses the frames that it holds.
        # In a transport stream the flag may mean no more than a seam.
        if packet is not None and packet.is_corrupt and self._format not in ("mpegts", "rtsp"):
            self._completeness.damaged += 1
            return []
        try:
            images = self.video.decode(packet)
        except av.FFmpegError:
            self._completeness.damaged += 1
            return []
        self._completeness.damaged += sum(image.is_corrupt for image in images)
        return images

    def _listen(self, packet: "av.Packet[Any]") -> None:
        try:
            self._heard += [packet] if self.copy_sound else packet.decode()
        except av.FFmpegError:
            return  # The gap becomes silence.


def _open(location: Location) -> InputContainer:
    try:
        return av.open(
            location.address,
            container_options={"rtsp_flags": "prefer_tcp"},  # UDP loses parts of frames.
            timeout=None if location.path else _SILENCE,
            metadata_errors="replace",
        )
    except (av.InvalidDataError, av.EOFError):
        raise InvalidInput("not a video, or truncated so that it can't be read") from None
    except av.FFmpegError as error:
        raise InvalidInput(f"can't read the video: {_reason(error)}") from None


def _reason(error: av.FFmpegError) -> str:
    return f"no data for {_SILENCE} s" if isinstance(error, av.ExitError) else str(error.strerror)


def _video_stream(container: InputContainer) -> av.VideoStream:
    kind = container.format.name
    if kind == "image2" or (kind.endswith("_pipe") and container.size):
        raise InvalidInput("not a video but a picture; `tritonpipe detect` takes those")
    moving = [s for s in container.streams.video if not s.disposition & Disposition.attached_pic]
    if not moving or (moving[0].codec_context and moving[0].codec_context.name in _TEXT_ART):
        raise InvalidInput("not a video: it has no moving picture")
    if not moving[0].codec_context:
        raise InvalidInput("there is no decoder for this video's codec")
    return moving[0]


def _endless(container: InputContainer, video: av.VideoStream) -> bool:
    # A fragmented MP4 gives the length of its first fragment as its own.
    fragmented = container.format.name.startswith("mov") and not video.frames
    return not container.size and (fragmented or not container.duration)
