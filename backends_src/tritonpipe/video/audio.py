"""The source's sound in the output: AAC is copied, and anything else becomes AAC."""

from dataclasses import dataclass
from fractions import Fraction
from typing import TypeAlias

import av
import numpy as np
from av.container import OutputContainer

Piece: TypeAlias = "av.Packet[av.AudioStream] | av.AudioFrame"

_RATE = 48000
_DRIFT = _RATE // 20
"""By how many samples the sound may be out of step before that is put right."""
_LEAD_IN = Fraction(1, 10)
"""An AAC decoder needs the packet before the first one that is heard."""


@dataclass(frozen=True)
class Sound:
    piece: Piece
    time: Fraction


def can_copy(audio: av.AudioStream | None) -> bool:
    return bool(audio and audio.codec_context.name == "aac" and audio.codec_context.extradata)


class CopiedTrack:
    def __init__(self, container: OutputContainer, source: av.AudioStream) -> None:
        self._container = container
        self._stream = container.add_stream_from_template(source)
        self._last = -_LEAD_IN

    def write(self, sound: Sound) -> None:
        packet = sound.piece
        assert isinstance(packet, av.Packet) and packet.time_base
        if sound.time > self._last:
            self._last = sound.time
            packet.pts = packet.dts = round(sound.time / packet.time_base)
            packet.stream = self._stream
            self._container.mux(packet)

    def finish(self) -> None:
        """Nothing is held back."""


class EncodedTrack:
    def __init__(self, container: OutputContainer, source: av.AudioStream) -> None:
        self._container = container
        layout = "mono" if source.codec_context.channels == 1 else "stereo"
        self._stream = container.add_stream("aac", rate=_RATE, layout=layout)
        self._resamplers: dict[tuple[str, str, int], av.AudioResampler] = {}
        self._written = 0

    def write(self, sound: Sound) -> None:
        frame = sound.piece
        assert isinstance(frame, av.AudioFrame)
        gap = round(sound.time * _RATE) - self._written
        if gap < -_DRIFT:
            return
        if gap > _DRIFT:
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
