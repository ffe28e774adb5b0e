"""Writes the source's audio to the output: AAC is copied, and anything else is encoded as AAC."""

from dataclasses import dataclass
from fractions import Fraction
from typing import TypeAlias

import av
import numpy as np
from av.container import OutputContainer

AudioData: TypeAlias = "av.Packet[av.AudioStream] | av.AudioFrame"

_RATE = 48000
_MAX_DRIFT = _RATE // 20
"""How many samples the audio may drift before it is dropped, or padded with silence."""
_LEAD_IN = Fraction(1, 10)
"""Seconds of audio kept before time 0: an AAC decoder needs the packet before the first one."""


@dataclass(frozen=True)
class TimedAudio:
    data: AudioData
    time: Fraction


def can_copy(audio: av.AudioStream | None) -> bool:
    return bool(audio and audio.codec_context.name == "aac" and audio.codec_context.extradata)


class CopiedTrack:
    def __init__(self, container: OutputContainer, source: av.AudioStream) -> None:
        self._container = container
        self._stream = container.add_stream_from_template(source)
        self._last = -_LEAD_IN

    def write(self, audio: TimedAudio) -> None:
        packet = audio.data
        assert isinstance(packet, av.Packet) and packet.time_base
        if audio.time > self._last:
            self._last = audio.time
            packet.pts = packet.dts = round(audio.time / packet.time_base)
            packet.stream = self._stream
            self._container.mux(packet)

    def finish(self) -> None:
        """A copied track buffers nothing, so there is nothing to flush."""


class EncodedTrack:
    def __init__(self, container: OutputContainer, source: av.AudioStream) -> None:
        self._container = container
        layout = "mono" if source.codec_context.channels == 1 else "stereo"
        self._stream = container.add_stream("aac", rate=_RATE, layout=layout)
        self._resamplers: dict[tuple[str, str, int], av.AudioResampler] = {}
        self._written = 0

    def write(self, audio: TimedAudio) -> None:
        frame = audio.data
        assert isinstance(frame, av.AudioFrame)
        gap = round(audio.time * _RATE) - self._written
        if gap < -_MAX_DRIFT:
            return
        if gap > _MAX_DRIFT:
            for done in range(0, gap, _RATE):
                self._encode(self._silence(min(_RATE, gap - done)))
        # The format can change within a stream, and a resampler takes only one.
        kind = (frame.format.name, frame.layout.name, frame.sample_rate)
        if kind not in self._resamplers:
            self._resamplers[kind] = av.AudioResampler("fltp", self._stream.layout, _RATE)
        for resampled in self._resamplers[kind].resample(frame):
            self._encode(resampled)

    def finish(self) -> None:
        self._container.mux(self._stream.encode(None))

    def _silence(self, samples: int) -> av.AudioFrame:
        layout = self._stream.layout
        zeros = np.zeros((layout.nb_channels, samples), np.float32)
        frame = av.AudioFrame.from_ndarray(zeros, "fltp", layout.name)
        frame.sample_rate = _RATE
        return frame

    def _encode(self, frame: av.AudioFrame) -> None:
        frame.pts, frame.time_base = self._written, Fraction(1, _RATE)
        self._written += frame.samples
        self._container.mux(self._stream.encode(frame))
