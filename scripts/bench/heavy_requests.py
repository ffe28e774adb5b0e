"""How long an ordinary request waits beside a heavy, but legal, request to the same pipeline.

The spec needs a pipeline `objects`, a pipeline `sentiment`, or both. The wait includes the
network's time on what it reads, so each heavy request is shown beside a plain one of as many items.
"""

import argparse
import io
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from tritonpipe import Client
from tritonpipe.repository.spec_file import STARTER, load_spec
from tritonpipe.server.serving import ServeOptions, serve_spec
from tritonpipe.server.stub_processes import find_stubs
from tritonpipe.vision import sample

MIB = 2**20
PHOTO = Path(sample.__file__).with_name("sample.jpg").read_bytes()


def column(item, count):
    return np.array([[item]] * count, object)


def long_texts(unit="A wonderful film. ", count=8, size=MIB, pairs=False):
    """Like the two functions below, this gives a function that sends the request with a client."""
    text = (unit * (size // len(unit.encode()))).encode()
    inputs = {"TEXT": column(text, count)}
    if pairs:
        inputs["TEXT_PAIR"] = column(text.removeprefix(unit.encode()), count)
    return lambda client: client.infer("sentiment", inputs)


def many_detections(top_k=10**6):
    parameters = {"top_k": top_k, "score_threshold": 0}
    return lambda client: client.infer(
        "objects", {"IMAGE": column(PHOTO, 64)}, parameters=parameters
    )


def huge_png(side=11_300):
    file = io.BytesIO()
    Image.new("RGBA", (side, side), (200, 30, 30, 100)).save(file, "PNG", compress_level=1)
    return lambda client: client.detect(file.getvalue())


CASES = {
    "sentiment": {
        "8 texts of 4 KiB (plain)": partial(long_texts, size=4096),
        "8 texts of 1 MiB": long_texts,
        "8 pairs of 1 MiB texts": partial(long_texts, pairs=True),
        "8 MiB of Chinese": partial(long_texts, "今天的天气很好"),
        "8 MiB of one letter": partial(long_texts, "a"),
        "8 MiB of spaces": partial(long_texts, " "),
    },
    "objects": {
        "64 pictures, top_k 100 (plain)": partial(many_detections, 100),
        "64 pictures, top_k 1000000": many_detections,
        "a transparent PNG of 11300x11300": huge_png,
    },
}
ORDINARY = {
    "sentiment": lambda client: client.classify("A wonderful film"),
    "objects": lambda client: client.detect(PHOTO),
}


def seconds(request, client):
    start = time.monotonic()
    request(client)
    return time.monotonic() - start


def delay_beside(heavy, ordinary, url):
    """The heavy request's time, and the longest that it adds to ordinary ones sent meanwhile."""
    with Client(url) as first, Client(url) as second, ThreadPoolExecutor(1) as pool:
        usual = statistics.median(seconds(ordinary, second) for _ in range(5))
        running, longest = pool.submit(seconds, heavy, first), usual
        while not running.done():
            longest = max(longest, seconds(ordinary, second))
            time.sleep(0.1)
        return running.result(), longest - usual


def megabytes(pid, field):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) * 1024 / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--spec", type=Path, default=STARTER)
    spec = load_spec(parser.parse_args().spec)
    with serve_spec(spec, ServeOptions()) as triton:
        pids = {stub.model: stub.pid for stub in find_stubs(triton.process.pid)}
        for pipeline in sorted(CASES.keys() & spec.pipelines):
            pid = pids.get(f"{pipeline}_tokenizer") or pids[f"{pipeline}_preprocess"]
            for name, build in CASES[pipeline].items():
                before = megabytes(pid, "RssAnon")
                took, delay = delay_beside(build(), ORDINARY[pipeline], triton.addresses.http_url)
                time.sleep(0.5)
                print(
                    f"{name}: took {took:.1f} s, and delayed an ordinary request by {delay:.2f} s; "
                    f"the first stage kept {megabytes(pid, 'RssAnon') - before:.0f} MB more, "
                    f"and its peak so far is {megabytes(pid, 'VmHWM'):.0f} MB",
                    flush=True,
                )


if __name__ == "__main__":
    main()
