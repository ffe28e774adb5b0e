"""`tritonpipe video` against a plain loop on the same server, and its memory on a long video.

The plain loop reads, infers, draws and writes one frame after another. It has the same drawing
code, encoder settings and protocol, and leaves the sound out.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from fractions import Fraction
from itertools import count, islice
from pathlib import Path

import av
import yaml

from tritonpipe import Client
from tritonpipe.repository.spec_file import load_spec
from tritonpipe.server.serving import ServeOptions, serve_spec
from tritonpipe.video.writer import X264
from tritonpipe.vision.drawing import annotate


def plain_loop(client, source, out):
    with av.open(source) as given, av.open(out, "w") as written:
        like = given.streams.video[0]
        video = written.add_stream("libx264", like.average_rate, X264)
        video.width, video.height = like.width, like.height
        for number, frame in enumerate(given.decode(like)):
            pixels = frame.to_ndarray(format="rgb24")
            found = client.detect(pixels).detections
            drawn = annotate(pixels, found, [f"frame {number}", f"objects {len(found)}"])
            written.mux(video.encode(av.VideoFrame.from_ndarray(drawn, "rgb24")))
        written.mux(video.encode(None))


def overlapped(client, source, out):
    for _ in client.video(source, out=out):
        pass


def clip(source, path, frames, height, repeats=1):
    """The source's first frames at another size, once or several times over."""
    with av.open(path, "w") as written:
        video = written.add_stream("libx264", 25, {"preset": "veryfast"})
        video.width, video.height = height * 16 // 9, height
        numbers = count()
        for _ in range(repeats):
            with av.open(source) as given:
                for frame in islice(given.decode(video=0), frames):
                    frame.pts, frame.time_base = next(numbers), Fraction(1, 25)
                    written.mux(video.encode(frame))
        written.mux(video.encode(None))
    return path


def compare(client, source, frames, out, rounds):
    rates = {plain_loop: [], overlapped: []}
    for _ in range(rounds):
        for run, measured in rates.items():
            start = time.perf_counter()
            run(client, source, out)
            measured.append(frames / (time.perf_counter() - start))
    plain, ours = map(statistics.median, rates.values())
    return f"plain loop {plain:.1f} frames/s, tritonpipe {ours:.1f} frames/s, {ours / plain:.2f}x"


def peak_megabytes(url, source, out):
    # The command reads its own peak: what the kernel tells a parent starts at the parent's size.
    program = (
        "import atexit; from pathlib import Path; from tritonpipe.cli import main;"
        "atexit.register(lambda: print(Path('/proc/self/status').read_text())); main()"
    )
    command = [sys.executable, "-c", program, "video", source, "--out", out, "--url", url]
    status = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def served_ssd(data, folder):
    files = {"model": "ssd_mobilenet_v1.tflite", "labels": "labels.txt"}
    objects = {key: str((data / "ssd" / name).resolve()) for key, name in files.items()}
    spec = folder / "pipelines.yaml"
    spec.write_text(yaml.safe_dump({"pipelines": {"objects": {"task": "detection", **objects}}}))
    return serve_spec(load_spec(spec), ServeOptions())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--url", help="a running server; by default one is started with the SSD")
    parser.add_argument("--frames", type=int, default=120, help="at most 377")
    parser.add_argument("--rounds", type=int, default=2)
    given = parser.parse_args()

    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        url = given.url or stack.enter_context(served_ssd(given.data, folder)).addresses.http_url
        client = stack.enter_context(Client(url))
        cars, out = given.data / "video" / "car-detection.mp4", folder / "out.mp4"
        list(client.video(cars, limit=16))  # Warms both ends up.
        print(f"{given.frames} frames, {len(os.sched_getaffinity(0))} cores")
        for height in (432, 1080):
            source = clip(cars, folder / f"{height}.mp4", given.frames, height)
            print(f"{height}p: {compare(client, source, given.frames, out, given.rounds)}")
        for repeats in (1, 10):
            source = clip(cars, folder / "long.mp4", given.frames, 432, repeats)
            peak = peak_megabytes(url, source, out)
            print(f"peak memory, {given.frames * repeats} frames of 432p: {peak:.0f} MB")


if __name__ == "__main__":
    main()
