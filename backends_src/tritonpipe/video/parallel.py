"""Runs several sources at once, so that their frames share the server's batches."""

import queue
import threading
import time
from collections.abc import Generator, Mapping
from contextlib import closing, nullcontext, suppress

from tritonpipe.video.detector import InferenceClient
from tritonpipe.video.inference import POLL_SECONDS
from tritonpipe.video.job import VideoFrame, VideoJob
from tritonpipe.video.locations import locate
from tritonpipe.video.pipeline import run

_FILES_AT_ONCE = 8
"""Each has a decoder and an encoder in memory. Streams never wait for their turn."""
_OPENING_SECONDS = 1.0
"""On the way out, how long to wait for the sources that have no frame yet, and so no file."""

Event = tuple[str, VideoFrame | Exception]


def run_all(
    client: InferenceClient,
    model: str | None,
    options: Mapping[str, object],
    jobs: Mapping[str, VideoJob],
) -> Generator[Event, None, None]:
    """Each job's name with its next frame, or with the error that ended it, as they come.

    The output files are complete once the iterator is exhausted or closed.
    """
    events: queue.Queue[Event | None] = queue.Queue(len(jobs))
    stop, turns = threading.Event(), threading.Semaphore(_FILES_AT_ONCE)
    writing: set[str] = set()

    def send(event: Event | None) -> None:
        while not stop.is_set():
            with suppress(queue.Full):
                return events.put(event, timeout=POLL_SECONDS)
        return None

    def work(name: str, job: VideoJob) -> None:
        try:
            path = locate(job.source).path
            with turns if path and path.is_file() else nullcontext():
                if not stop.is_set():
                    with closing(run(client, model, options, job, stop)) as frames:
                        for frame in frames:
                            writing.add(name)
                            send((name, frame))
        except Exception as error:
            send((name, error))
        finally:
            send(None)

    # Daemons, because opening a source or a first request can't be interrupted.
    threads = {
        name: threading.Thread(target=work, args=[name, job], daemon=True)
        for name, job in jobs.items()
    }
    try:
        for thread in threads.values():
            thread.start()
        for _ in threads:
            yield from iter(events.get, None)
    finally:
        stop.set()
        deadline = time.monotonic() + _OPENING_SECONDS
        for name, thread in threads.items():
            while thread.is_alive() and (name in writing or time.monotonic() < deadline):
                thread.join(POLL_SECONDS)
