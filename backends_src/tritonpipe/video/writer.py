"""Encodes H.264 MP4 that browsers play, on a thread of its own."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter

from tritonpipe.contract.tensors import Array
from tritonpipe.errors import InvalidInput
from tritonpipe.video.audio import CopiedTrack, EncodedTrack, TimedAudio
from tritonpipe.video.locations import file_address
from tritonpipe.video.source import VideoSource

# With B-frames, an MP4 of variable frame rate gets its length wrong.
X264 = {"preset": "veryfast", "crf": "21", "bf": "0"}
_BT709 = 1
_MAX_QUEUED = 4
"""How many frames may wait for the encoder."""


class Writer:
    """The file is created at the first frame, and is playable after `close`."""

    def __init__(self, path: Path, source: VideoSource) -> None:
        self._path = path
        self._container = av.open(
            file_address(path), "w", "mp4", container_options={"movflags": "+faststart"}
        )
        self._time_base = _output_time_base(source)
        self._video = self._add_video(source)
        track = CopiedTrack if source.copy_audio else EncodedTrack
        self._track = track(self._container, source.audio) if source.audio else None
        self._audio: deque[TimedAudio] = deque()
        self._end = Fraction(0)
        self._to_yuv = VideoReformatter()
        self._encoder = ThreadPoolExecutor(1)
        self._queued: deque[Future[None]] = deque()

    def _add_video(self, source: VideoSource) -> av.VideoStream:
        video = self._container.add_stream("libx264", source.rate, X264, time_base=self._time_base)
        assert isinstance(video, av.VideoStream)
        first, codec = source.first, video.codec_context
        sides = [side + side % 2 for side in (first.image.width, first.image.height)]
        codec.width, codec.height = reversed(sides) if first.orientation.sideways else sides
        if shape := source.video.sample_aspect_ratio:
            codec.sample_aspect_ratio = 1 / shape if first.orientation.sideways else shape
        codec.colorspace = codec.color_primaries = codec.color_trc = _BT709
        codec.color_range = ColorRange.MPEG
        codec.thread_type = "FRAME"
        return video

    def queue_audio(self, audio: TimedAudio) -> None:
        """Queue audio until the video has reached its time. Any thread may call this."""
        if self._track:
            self._audio.append(audio)

    def write(self, pixels: Array, time: Fraction, duration: Fraction) -> None:
        if not self._queued:
            self._path.parent.mkdir(parents=True, exist_ok=True)
        self._queued.append(self._encoder.submit(self._encode, pixels, time, duration))
        if len(self._queued) > _MAX_QUEUED:
            with self._write_errors():
                self._queued.popleft().result()

    def close(self, *, all_sound: bool) -> None:
        """Finish the file. Without `all_sound`, the audio ends with the last frame."""
        with self._write_errors(), closing(self._container):
            self._encoder.shutdown()
            for queued in self._queued:
                queued.result()
            if self._queued:
                self._container.mux(self._video.encode(None))
            if self._queued and self._track:
                self._write_audio(until=None if all_sound else self._end)
                self._track.finish()

    def _encode(self, pixels: Array, time: Fraction, duration: Fraction) -> None:
        height, width = pixels.shape[:2]
        if height % 2 or width % 2:  # 4:2:0 has no odd sizes, and scaling would blur.
            pixels = cv2.copyMakeBorder(pixels, 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE)
        frame = self._to_yuv.reformat(
            av.VideoFrame.from_numpy_buffer(np.asarray(pixels, np.uint8), "rgb24"),
            self._video.width,
            self._video.height,
            "yuv420p",
            dst_colorspace=Colorspace.ITU709,
            dst_color_range=ColorRange.MPEG,
        )
        frame.time_base = self._time_base
        frame.pts, frame.duration = round(time / self._time_base), round(duration / self._time_base)
        self._container.mux(self._video.encode(frame))
        self._end = time + duration
        self._write_audio(until=self._end)

    def _write_audio(self, until: Fraction | None) -> None:
        while self._track and self._audio and (until is None or self._audio[0].time < until):
            self._track.write(self._audio.popleft())

    @contextmanager
    def _write_errors(self) -> Iterator[None]:
        try:
            yield
        except av.FFmpegError as error:
            raise InvalidInput(f"can't write {self._path}: {error.strerror}") from None


def _output_time_base(source: VideoSource) -> Fraction:
    """A time base in which the source's timestamps are whole numbers, if MP4 can hold that."""
    ticks = source.video.time_base.denominator if source.video.time_base else 0
    if not 0 < ticks <= 1_200_000:
        return Fraction(1, 90_000)
    while ticks < 10_000:
        ticks *= 10
    return Fraction(1, ticks)
