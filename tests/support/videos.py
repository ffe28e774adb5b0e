"""Makes small videos, and reads them back with plain PyAV."""

from fractions import Fraction

import av
import numpy as np

RATE = 25
CYCLE = 18


def picture(number, height=96, width=128):
    """Its grey says which frame it is, and its top left corner is red."""
    pixels = np.full((height, width, 3), 20 + number * 12 % 216, np.uint8)
    pixels[: height // 4, : width // 4] = (255, 0, 0)
    return pixels


def number_of(pixels):
    """The number of a `picture`, modulo `CYCLE`."""
    return round((pixels[-8:, -8:].mean() - 20) / 12)


def make(path, pictures, codec="libx264", sound=None, times=None, muxer=None, prepare=None, **keys):
    """`sound` is a codec, for one second of silence and then a tone. `times` are in ms."""
    pictures = [picture(n) for n in range(pictures)] if isinstance(pictures, int) else pictures
    unit = Fraction(1, 1000 if times else RATE)
    with av.open(f"file:{path}", "w", container_options=muxer or {}) as file:
        video = file.add_stream(codec, RATE, time_base=unit, **keys)
        video.height, video.width = pictures[0].shape[:2]
        if prepare:
            prepare(video)
        audio = sound and file.add_stream(sound, 48000 if "opus" in sound else 44100, layout="mono")
        for number, pixels in enumerate(pictures):
            frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
            frame.pts, frame.time_base = times[number] if times else number, unit
            file.mux(video.encode(frame))
            if audio:
                file.mux(audio.encode(_tone(number, audio.rate)))
        for stream in filter(None, [video, audio]):
            file.mux(stream.encode(None))
    return path


def _tone(number, rate):
    at = np.arange(number * rate // RATE, (number + 1) * rate // RATE)
    wave = np.where(at < rate, 0, np.sin(at * 2 * np.pi * 440 / rate) / 2).astype(np.float32)
    frame = av.AudioFrame.from_ndarray(wave[None], "fltp", "mono")
    frame.sample_rate, frame.pts, frame.time_base = rate, int(at[0]), Fraction(1, rate)
    return frame


def decoded(path):
    """Each frame's time and pixels."""
    with av.open(f"file:{path}") as file:
        for frame in file.decode(video=0):
            yield frame.time, frame.to_ndarray(format="rgb24")


def times_in(path):
    with av.open(f"file:{path}") as file:
        return [frame.time for frame in file.decode(video=0)]


def tone_in(path):
    """When the tone starts and ends, in seconds after the first frame."""
    with av.open(f"file:{path}") as file:
        floats = av.AudioResampler("fltp", "mono")
        loud = [
            frame.time + np.flatnonzero(abs(frame.to_ndarray()[0]) > 0.2) / frame.sample_rate
            for heard in file.decode(audio=0)
            for frame in floats.resample(heard)
        ]
    return np.concatenate(loud)[[0, -1]] - times_in(path)[0]
