"""Keeps several frames at the server, and gives them back in order."""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from dataclasses import dataclass

from av.video.reformatter import VideoReformatter

from tritonpipe.contract.results import Detections
from tritonpipe.contract.tensors import Array
from tritonpipe.video.detector import FrameDetector
from tritonpipe.video.job import VideoFrame, VideoJob
from tritonpipe.video.reader import Arrival, Reader
from tritonpipe.vision.framing import Size

_MOST_FRAMES = 16
"""Frames that wait only for their turn take memory too."""
POLL_SECONDS = 0.1
"""How often a thread that waits looks whether it should stop."""


@dataclass(frozen=True)
class _Sent:
    arrival: Arrival
    pixels: Array
    answer: Future[Detections]
    inferred: bool


def infer(
    reader: Reader,
    detector_for: Callable[[Size], FrameDetector],
    job: VideoJob,
    in_flight: int,
    stop: threading.Event,
) -> Iterator[tuple[VideoFrame, Arrival]]:
    """A frame is taken only when it can be sent, so a live one does not grow stale here."""
    to_rgb = VideoReformatter()
    pending: deque[_Sent] = deque()
    detector: FrameDetector | None = None
    taken = connection = 0
    while not stop.is_set():
        while (
            taken != job.limit
            and len(pending) < min(in_flight * job.every, _MOST_FRAMES)
            and (arrival := reader.take(0 if pending else POLL_SECONDS))
        ):
            stored = to_rgb.reformat(arrival.frame.image, format="rgb24").to_ndarray()
            pixels = arrival.frame.orientation.upright(stored)
            inferred = taken % job.every == 0
            # Boxes can't be carried over a gap, or to a frame of another size.
            if arrival.connection != connection:
                connection, inferred = arrival.connection, True
            if detector is None or detector.size != pixels.shape[:2]:
                detector, inferred = detector_for(Size(*pixels.shape[:2])), True
            if inferred:
                answer = _in_background(detector, pixels)
            pending.append(_Sent(arrival, pixels, answer, inferred))
            taken += 1
        if pending:
            if wait([pending[0].answer], POLL_SECONDS).done:
                yield _answered(pending.popleft())
        elif taken == job.limit:
            return
        elif reader.exhausted:
            if reader.error:
                raise reader.error
            return


def _answered(sent: _Sent) -> tuple[VideoFrame, Arrival]:
    found, frame = sent.answer.result(), sent.arrival.frame
    result = VideoFrame(
        **vars(found),
        frame=sent.arrival.number,
        time=round(float(frame.time), 6),
        inferred=sent.inferred,
        pixels=sent.pixels,
    )
    return result, sent.arrival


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
