"""Opens a video, and decodes it into audio and frames, each with its time and orientation."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Self

import av
import cv2
import numpy as np
from av.container import InputContainer
from av.sidedata.sidedata import Type
from av.stream import Disposition

from tritonpipe.contract.tensors import Array
from tritonpipe.errors import InvalidInput, blame
from tritonpipe.video.audio import AudioData, TimedAudio, can_copy
from tritonpipe.video.locations import Location
from tritonpipe.video.truncation import TruncationCheck
from tritonpipe.vision.framing import Size

_READ_TIMEOUT = 10
"""A network source that sends nothing for this many seconds counts as lost."""
_DEFAULT_RATE = Fraction(25)
_TEXT_ART = ("ansi", "bintext", "idf", "xbin")  # FFmpeg plays even a .txt file as a video.
_TICK = Fraction(1, 1000)
_MAX_STEP_BACK = 1


@dataclass(frozen=True)
class Orientation:
    """How to turn a frame upright, from the display matrix that phones write."""

    sideways: bool = False
    """Whether rows become columns. The flips come after that."""
    flip_x: bool = False
    flip_y: bool = False

    @classmethod
    def of(cls, frame: av.VideoFrame) -> Self:
        """Rounds to the nearest quarter turn. A front camera's matrix may also mirror."""
        matrix = frame.side_data.get(Type.DISPLAYMATRIX)
        if matrix is None:
            return cls()
        # A stored pixel (x, y) is shown at (a·x + c·y, b·x + d·y).
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
        return cls(True, c < 0, b < 0) if abs(b) > abs(a) else cls(False, a < 0, d < 0)

    def upright(self, pixels: Array) -> Array:
        if self.sideways:
            pixels = cv2.transpose(pixels)
        if self.flip_x or self.flip_y:
            pixels = cv2.flip(pixels, -1 if self.flip_x and self.flip_y else int(self.flip_x))
        return pixels


class Clock:
    """Turns a source's timestamps, which may be missing or may jump, into times that only rise."""

    def __init__(self, start: Fraction, longest_gap: float) -> None:
        """The first frame is at `start`. A gap over `longest_gap` seconds is a jump, and is cut."""
        self._next, self._longest_gap = start, longest_gap
        self._last, self._has_timestamps = start - _TICK, False
        self.offset = Fraction(0)
        """What to add to a source's timestamp, of video or of audio, to get its time."""

    def time(self, timestamp: Fraction | None, duration: Fraction) -> Fraction:
        """The time of the next frame, in seconds."""
        time = self._next if timestamp is None else timestamp + self.offset
        if not self._has_timestamps or not -_MAX_STEP_BACK < time - self._last < self._longest_gap:
            self.offset += self._next - time
            time = self._next
        elif time <= self._last:
            time = self._last + _TICK
        self._last, self._next = time, time + duration
        self._has_timestamps |= timestamp is not None
        return time


@dataclass(frozen=True)
class Decoded:
    image: av.VideoFrame
    orientation: Orientation
    time: Fraction
    duration: Fraction


class VideoSource:
    """Opening decodes the first frame, so a source that is not a video is refused at once."""

    def __init__(self, location: Location, resume_at: Fraction | None = None) -> None:
        """`resume_at` is the time to give the first frame, when reconnecting to a live source."""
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
        self.copy_audio = not self.live and can_copy(self.audio)
        self.rate = Fraction(video.guessed_rate or video.average_rate or _DEFAULT_RATE)
        seconds = (container.duration or 0) / av.time_base
        self.expected_frames = video.frames or round(seconds * self.rate) or None
        if not self.live:  # Frame threading delays each frame, so it is for recordings only.
            video.codec_context.thread_type = "AUTO"

        may_jump = self.live or self._format == "mpegts"
        self._clock = Clock(resume_at or Fraction(0), _READ_TIMEOUT if may_jump else math.inf)
        self._truncation = TruncationCheck(container, video)
        self._pending_audio: list[AudioData] = []
        self._images = self._decode()
        if (first := next(self._images, None)) is None:
            raise InvalidInput("the video has no frame that can be decoded")
        self._truncation.damaged = 0  # A capture may well begin between key frames.
        self._orientation = Orientation.of(first)
        self.first = self._timed(first)
        stored = Size(first.height, first.width)
        self.size = Size(*reversed(stored)) if self._orientation.sideways else stored
        """Of the first frame, upright."""

    def frames(self, on_audio: Callable[[TimedAudio], None]) -> Iterator[Decoded]:
        """Yields every frame. A truncated or damaged recording raises after its last one."""
        yield self.first
        with blame(self.location.name):
            for image in self._images:
                frame = self._timed(image)
                self._emit_audio(on_audio)
                yield frame
            self._emit_audio(on_audio)
            if not self.live and (problem := self._truncation.problem()):
                raise InvalidInput(problem)

    def _timed(self, image: av.VideoFrame) -> Decoded:
        unit = Fraction(self.video.time_base or 0)
        # AVI stores no presentation times, and FFmpeg's guesses at them are out of order.
        timestamp = image.dts if self._format == "avi" else image.best_effort_timestamp
        duration = image.duration * unit or 1 / self.rate
        time = self._clock.time(None if timestamp is None else timestamp * unit, duration)
        return Decoded(image, self._orientation, time, duration)

    def _emit_audio(self, on_audio: Callable[[TimedAudio], None]) -> None:
        for data in self._pending_audio:
            if data.pts is not None and data.time_base:
                on_audio(TimedAudio(data, data.pts * data.time_base + self._clock.offset))
        self._pending_audio.clear()

    def _decode(self) -> Iterator[av.VideoFrame]:
        try:
            for packet in self._container.demux():
                self._truncation.add_packet(packet)
                if packet.stream is self.video:
                    yield from self._images_in(packet)
                elif packet.stream is self.audio:
                    self._read_audio(packet)
        except av.FFmpegError as error:
            yield from self._images_in(None)
            raise InvalidInput(f"the video is truncated: {_reason(error)}") from None

    def _images_in(self, packet: "av.Packet[Any] | None") -> list[av.VideoFrame]:
        # Skip a corrupt packet, such as a file's partial last one: a decoder that fails on it loses
        # its buffered frames. In a transport stream the flag may only mark a splice, so decode it.
        if packet is not None and packet.is_corrupt and self._format not in ("mpegts", "rtsp"):
            self._truncation.damaged += 1
            return []
        try:
            images = self.video.decode(packet)
        except av.FFmpegError:
            self._truncation.damaged += 1
            return []
        self._truncation.damaged += sum(image.is_corrupt for image in images)
        return images

    def _read_audio(self, packet: "av.Packet[Any]") -> None:
        try:
            self._pending_audio += [packet] if self.copy_audio else packet.decode()
        except av.FFmpegError:
            return  # The gap becomes silence.


def _open(location: Location) -> InputContainer:
    try:
        return av.open(
            location.address,
            container_options={"rtsp_flags": "prefer_tcp"},  # UDP loses parts of frames.
            timeout=None if location.path else _READ_TIMEOUT,
            metadata_errors="replace",
        )
    except (av.InvalidDataError, av.EOFError):
        raise InvalidInput("not a video, or truncated so that it can't be read") from None
    except av.FFmpegError as error:
        raise InvalidInput(f"can't read the video: {_reason(error)}") from None


def _reason(error: av.FFmpegError) -> str:
    return (
        f"no data for {_READ_TIMEOUT} s" if isinstance(error, av.ExitError) else str(error.strerror)
    )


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
