"""Mixed load with 5% bad input: do memory and /dev/shm stay flat, and is every answer right?

An answer is right if it is the one that the same input got alone, before the load. A bad input
must be refused as invalid. The client does not retry, so a restart shows as failed requests.
"""

import argparse
import io
import random
import statistics
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import yaml
from PIL import Image

from tritonpipe import Client, InvalidInput, TritonpipeError
from tritonpipe.repository.spec_file import STARTER, load_spec
from tritonpipe.server.serving import ServeOptions, serve_spec

BAD_SHARE, READINGS = 0.05, 12
# How often each pipeline is called. DETR costs fifty times what the others do.
MIX = {"objects": 1, "ssd": 30, "sentiment": 69}


def spec(folder, data):
    starter = yaml.safe_load(STARTER.read_text())["pipelines"]
    ssd = {"task": "detection", "model": str(data / "ssd" / "ssd_mobilenet_v1.tflite")}
    pipelines = {name: starter.get(name, ssd) | {"precision": "fp32"} for name in MIX}
    (folder / "pipelines.yaml").write_text(yaml.safe_dump({"pipelines": pipelines}))
    return load_spec(folder / "pipelines.yaml")


def detect(model, image, client, **options):
    found = client.detect(image, model=model, **{"score_threshold": 0, "top_k": 3} | options)
    return [found.width, found.height, *(item.score for item in found.detections)]


def classify(text, client):
    labels = client.classify(text, top_labels=2).labels
    return [item.score for item in sorted(labels, key=lambda item: item.label)]


def good_calls(data):
    photos = [path.read_bytes() for path in sorted((data / "coco" / "images").glob("*.jpg"))]
    rows = (data / "sst2" / "dev.tsv").read_text().splitlines()[1:201]
    return {
        "objects": [partial(detect, "objects", photo) for photo in photos[:6]],
        "ssd": [partial(detect, "ssd", photo) for photo in photos],
        "sentiment": [partial(classify, row.split("\t")[0]) for row in rows],
    }


def bad_calls(data):
    photo, bomb = next((data / "coco" / "images").glob("*.jpg")).read_bytes(), io.BytesIO()
    Image.new("1", (12_000, 12_000)).save(bomb, "PNG")
    images = [b"", b"<html>", photo[: len(photo) // 2], bomb.getvalue()]
    return [
        *(partial(detect, model, image) for model in ("objects", "ssd") for image in images),
        partial(detect, "ssd", photo, score_threshold=2),
        partial(detect, "ssd", photo, classes="unicorn"),
        partial(classify, "\ud800"),
        partial(classify, "a" * (2**20 + 1)),
    ]


def verdict(call, expected, client):
    """`expected` is None for a bad input."""
    try:
        answer = call(client)
    except InvalidInput:
        return "refused" if expected is None else "wrong"
    except TritonpipeError as error:
        print(f"failed: {error}", file=sys.stderr)
        return "failed"
    alike = expected is not None and len(answer) == len(expected)
    return "right" if alike and np.allclose(answer, expected, rtol=0, atol=1e-3) else "wrong"


def keep_calling(url, seed, cases, bad, verdicts, stopping):
    dice = random.Random(seed)
    with Client(url, retry_for=0) as client:
        while not stopping.is_set():
            [name] = dice.choices(list(MIX), MIX.values())
            case = (
                (dice.choice(bad), None) if dice.random() < BAD_SHARE else dice.choice(cases[name])
            )
            verdicts.append(verdict(*case, client))


def megabytes(triton):
    """The proportional set size of Triton and its stages, and their share of /dev/shm."""
    server = psutil.Process(triton.process.pid)
    memory = sum(process.memory_full_info().pss for process in [server, *server.children()])
    regions = Path("/dev/shm").glob(f"tritonpipe_{server.ppid()}_*")
    return memory / 1e6, sum(path.stat().st_blocks * 512 for path in regions) / 1e6


def soak(triton, data, minutes, clients):
    urls = [triton.addresses.http_url, triton.addresses.grpc_url]
    with Client(urls[0]) as client:
        cases = {k: [(call, call(client)) for call in v] for k, v in good_calls(data).items()}
    bad, verdicts, stopping, readings = bad_calls(data), [], threading.Event(), []
    print("minute  requests  memory MB  /dev/shm MB")
    with ThreadPoolExecutor(clients) as pool:
        try:
            workers = [
                pool.submit(keep_calling, urls[n % 2], n, cases, bad, verdicts, stopping)
                for n in range(clients)
            ]
            for step in range(1, READINGS + 1):
                time.sleep(60 * minutes / READINGS)
                readings.append(megabytes(triton))
                row = (step * minutes / READINGS, len(verdicts), *readings[-1])
                print("{:6.2f}  {:8}  {:9.0f}  {:11.1f}".format(*row), flush=True)
        finally:
            stopping.set()
    for worker in workers:
        worker.result()
    return Counter(verdicts), readings


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--clients", type=int, default=8)
    options = parser.parse_args()
    data, serving = options.data.resolve(), ServeOptions(show=partial(print, file=sys.stderr))
    with (
        tempfile.TemporaryDirectory() as folder,
        serve_spec(spec(Path(folder), data), serving) as t,
    ):
        counts, readings = soak(t, data, options.minutes, options.clients)
    print(", ".join(f"{counts[word]} {word}" for word in ("right", "refused", "wrong", "failed")))
    third = READINGS // 3
    for name, series in zip(("memory", "/dev/shm"), zip(*readings, strict=True), strict=True):
        middle, last = statistics.median(series[third:-third]), statistics.median(series[-third:])
        print(f"{name}: {middle:.0f} MB in the middle third, {last:.0f} MB in the last")
    sys.exit(bool(counts["wrong"] or counts["failed"]))


if __name__ == "__main__":
    main()
