"""How fast a server refuses what it must, and how long it is away after each process is killed.

While the processes are killed, 16 clients send pictures whose widths are their own, so that an
answer to another's request would show. They send texts too, if the spec has `sentiment`.
On a CPU the default spec takes several minutes, much of that to empty DETR's queue.
"""

import argparse
import io
import itertools
import os
import signal
import statistics
import struct
import threading
import time
import zlib
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from PIL import Image

from tritonpipe import Client, InvalidInput, TritonpipeError, Unavailable
from tritonpipe.repository.spec_file import STARTER, load_spec
from tritonpipe.server.serving import ServeOptions, serve_spec
from tritonpipe.server.stub_processes import find_stubs

CLIENTS = 16
TEXTS = [("A wonderful film", "POSITIVE"), ("A dreadful film", "NEGATIVE")]


def png(width, height=8):
    buffer = io.BytesIO()
    Image.new("RGB", (width, height)).save(buffer, "PNG")
    return buffer.getvalue()


def timed(call):
    start = time.monotonic()
    try:
        outcome = call()
    except TritonpipeError as error:
        outcome = error
    return outcome, time.monotonic() - start


def oversized(client, with_text):
    small, header = png(1), b"IHDR" + struct.pack(">II5B", 40_000, 25_000, 8, 2, 0, 0, 0)
    bomb = small[:12] + header + struct.pack(">I", zlib.crc32(header)) + small[33:]
    calls = {
        "a PNG that claims a billion pixels": partial(client.detect, bomb),
        "a 200 MB image": partial(client.detect, small + bytes(200 * 10**6)),
    } | ({"a 100 MB text": partial(client.classify, "a" * 10**8)} if with_text else {})
    for name, call in calls.items():
        outcome, seconds = timed(call)
        assert isinstance(outcome, InvalidInput), outcome
        print(f"{name}: refused in {seconds:.3f} s")


def overload(client, queue):
    """Twice as many requests as the queue holds, at ten times the rate that four clients reach."""
    call, start = partial(timed, partial(client.detect, png(80))), time.monotonic()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(client.detect, [png(80)] * 16))
    spent = time.monotonic() - start
    rate, start, futures = 10 * 16 / spent, time.monotonic(), []
    with ThreadPoolExecutor(1000) as pool:
        for number in range(2 * queue):
            time.sleep(max(0, start + number / rate - time.monotonic()))
            futures.append(pool.submit(call))
        sent = time.monotonic()
    results = [future.result() for future in futures]
    waits = [wait for outcome, wait in results if isinstance(outcome, Unavailable)]
    failed = sum(isinstance(outcome, TritonpipeError) for outcome, _ in results) - len(waits)
    print(
        f"{len(results) / (sent - start):.0f} requests/s, for a capacity of {rate / 10:.1f}: "
        f"{len(waits)} of {len(results)} refused with 503, in a median of "
        f"{1000 * statistics.median(waits or [float('nan')]):.1f} ms; {failed} failed; "
        f"the queue was empty {time.monotonic() - sent:.1f} s after the last"
    )


def keep_calling(url, index, with_text, outcomes, stopping):
    with Client(url, retry_for=120) as client:
        for number in itertools.count():
            if stopping.is_set():
                return
            try:
                if with_text and index >= 2:  # DETR on a CPU has time for few.
                    text, label = TEXTS[(index // 2 + number) % 2]
                    outcomes.append(client.classify(text).labels[0].label == label)
                else:
                    width = 40 + index + CLIENTS * (number % 5)
                    outcomes.append(client.detect(png(width)).width == width)
            except TritonpipeError as error:
                outcomes.append(str(error))


def wait_for_every_client(outcomes):
    for seen, before in [(seen, len(seen)) for seen in outcomes]:
        while len(seen) == before:
            time.sleep(0.1)


def kills(triton, with_text):
    urls, outcomes = (
        [triton.addresses.http_url, triton.addresses.grpc_url],
        [[] for _ in range(CLIENTS)],
    )
    stopping = threading.Event()
    with ThreadPoolExecutor(CLIENTS) as pool, Client(urls[0]) as client:
        try:
            for n in range(CLIENTS):
                pool.submit(keep_calling, urls[n % 2], n, with_text, outcomes[n], stopping)
            for name in [*sorted({s.model for s in find_stubs(triton.process.pid)}), "Triton"]:
                wait_for_every_client(outcomes)
                old, start = triton.process, time.monotonic()
                pids = {stub.model: stub.pid for stub in find_stubs(old.pid)}
                os.kill(pids.get(name, old.pid), signal.SIGKILL)
                while triton.process is old or not client.ready():
                    triton.check_alive()
                    time.sleep(0.1)
                print(f"{name} killed: ready again in {time.monotonic() - start:.1f} s", flush=True)
        finally:
            stopping.set()
    counts = Counter(itertools.chain(*outcomes))
    print(
        f"{counts.pop(True, 0)} right answers, {counts.pop(False, 0)} wrong; failed: {dict(counts)}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--spec", type=Path, default=STARTER, help="with a pipeline `objects`")
    options = parser.parse_args()
    spec = load_spec(options.spec)
    with_text = "sentiment" in spec.pipelines
    with serve_spec(spec, ServeOptions()) as triton:
        with Client(triton.addresses.http_url, retry_for=0) as client:
            oversized(client, with_text)
            overload(client, spec.pipelines["objects"].max_queue)
        kills(triton, with_text)


if __name__ == "__main__":
    main()
