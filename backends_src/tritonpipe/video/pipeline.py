"""Decoding, inference and encoding, all at once."""

import threading
from collections.abc import Generator, Mapping
from contextlib import ExitStack, closing, nullcontext
from functools import partial
from pathlib import Path

import numpy as np

from tritonpipe.errors import InvalidInput, blame
from tritonpipe.video.banner import Banner
from tritonpipe.video.detector import FrameDetector, InferenceClient
from tritonpipe.video.inference import infer
from tritonpipe.video.job import VideoFrame, VideoJob
from tritonpipe.video.locations import locate
from tritonpipe.video.mot import MotWriter
from tritonpipe.video.outputs import check_outputs
from tritonpipe.video.overlay import Overlay
from tritonpipe.video.reader import Reader
from tritonpipe.video.source import VideoSource
from tritonpipe.video.tracks import SourceTracks
from tritonpipe.video.writer import Writer
from tritonpipe.vision.drawing import annotate
from tritonpipe.vision.framing import Size
from tritonpipe.vision.regions import check_fit

_IN_FLIGHT = 8
_IN_FLIGHT_LIVE = 2
"""Each frame that queues at a slow server adds to the delay of a live one."""


def preflight(job: VideoJob) -> int | None:
    """Refuse what can be refused with no server. Returns the number of frames, if it is known."""
    location = locate(job.source)
    check_outputs([job])
    # A stream or a pipe may not bear being opened twice.
    if location.path is None or location.path.is_fifo():
        return job.limit
    with VideoSource(location) as source, blame(location.name):
        check_fit(*job.regions(), source.size)
        return min(filter(None, (source.expected_frames, job.limit)), default=None)


def run(
    client: InferenceClient,
    model: str | None,
    options: Mapping[str, object],
    job: VideoJob,
    stop: threading.Event | None = None,
) -> Generator[VideoFrame, None, None]:
    """Another thread ends the frames early by setting `stop`."""
    location, banner, stop = locate(job.source), Banner(job.count), stop or threading.Event()
    check_outputs([job])
    _check_classes(client, model, banner.classes)
    with ExitStack() as until_read:
        source = until_read.enter_context(VideoSource(location))
        with blame(location.name):
            tracks = SourceTracks(job, options, source) if job.tracking else None
        overlay = Overlay(tracks.counter) if tracks else None
        writer = Writer(Path(job.out), source) if job.out else None
        reader = Reader(source, job, writer.queue_audio if writer else lambda sound: None)
        until_read.pop_all()

    in_flight = _IN_FLIGHT_LIVE if source.live else _IN_FLIGHT
    detector_for = partial(FrameDetector, client, model, tracks.options if tracks else options)
    mot = MotWriter(Path(job.mot)) if job.mot else None
    done, whole = 0, False
    try:
        with closing(reader), closing(mot) if mot else nullcontext():
            for found, arrival in infer(reader, detector_for, job, in_flight, stop):
                frame = tracks.update(found, arrival) if tracks else found
                if mot:
                    mot.write(frame)
                if writer:
                    drawn = annotate(frame.pixels, frame.detections, banner.phrases(frame))
                    if overlay:
                        overlay.draw(drawn, frame)
                    writer.write(drawn, arrival.frame.time, arrival.frame.duration)
                done += 1
                yield frame
        whole = done != job.limit and not stop.is_set()
    finally:
        if writer:
            writer.close(all_sound=whole)


def _check_classes(client: InferenceClient, model: str | None, names: list[str]) -> None:
    """Only the server has the labels. A misspelt one would otherwise count nothing for ever."""
    if not names:
        return
    try:
        FrameDetector(client, model, {"classes": names}, Size(32, 32))(
            np.zeros((32, 32, 3), np.uint8)
        )
    except InvalidInput as error:
        raise InvalidInput(str(error).replace("parameter classes", "count")) from None
