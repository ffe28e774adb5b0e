"""Keeps several frames at the server, and gives them back in order."""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass

from av.video.reformatter import VideoReformatter

from tritonpipe.contract.results import Detections
from tritonpipe.contract.tensors import Array
from tritonpipe.video.detector import FrameDetector
from tritonpipe.video.job import VideoFrame, VideoJob
from tritonpipe.video.reader import Arrival, Reader
from tritonpipe.video.source import Decoded
from tritonpipe.vision.framing import Size

_MOST_FRAMES = 16
"""Frames that wait only for their turn take memory too."""


@dataclass(frozen=True)
class _Sent:
    arrival: Arrival
    pixels: Array
    answer: Future[Detections]
    inferred: bool


def infer(
    reader: Reader, detector_for: Callable[[Size], FrameDetector], job: VideoJob, in_flight: int
) -> Iterator[tuple[VideoFrame, Decoded]]:
    """A frame is taken only when it can be sent, so a live one does not grow stale here."""
    to_rgb = VideoReformatter()
    pending: deque[_Sent] = deque()
    detector: FrameDetector | None = None
    taken = 0
    while True:
        while (
            taken != job.limit
            and len(pending) < min(in_flight * job.every, _MOST_FRAMES)
            and (arrival := reader.take(wait=not pending))
        ):
            stored = to_rgb.reformat(arrival.frame.image, format="rgb24").to_ndarray()
            pixels = arrival.frame.orientation.upright(stored)
            inferred = taken % job.every == 0
            # Boxes can't be carried over to a frame of another size.
            if detector is None or detector.size != pixels.shape[:2]:
                detector, inferred = detector_for(Size(*pixels.shape[:2])), True
            if inferred:
                answer = _in_background(detector, pixels)
            pending.append(_Sent(arrival, pixels, answer, inferred))
            taken += 1
        if not pending:
            break
        yield _answered(pending.popleft())
    if reader.error and taken != job.limit:
        raise reader.error


def _answered(sent: _Sent) -> tuple[VideoFrame, Decoded]:
    found, frame = sent.answer.result(), sent.arrival.frame
    result = VideoFrame(
        **vars(found),
        frame=sent.arrival.number,
        time=round(float(frame.time), 6),
        inferred=sent.inferred,
        pixels=sent.pixels,
    )
    return result, frame


def _in_background(detector: FrameDetector, pixels: Array) -> Future[Detections]:
    # Not in a pool, whose threads would keep the program from ending while a server hangs.
    answer: Future[Detections] = Future()

    def ask() -> None:
        try:
            answer.set_result(detector(pixels))
        except Exception as error:
            answer.set_exception(error)

    threading.Thread(target=ask, daemon=True).start()
    return answer
