"""`tritonpipe stream` on a file, beside the best that its classifier does for any client."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

from contenders import our_server
from samples import sentences
from tritonpipe import Client
from tritonpipe.bench.load import with_clients
from works import WORKS

_WORK = WORKS["distilbert"]
# Texts in a request, and clients.
_LOADS = ((1, 128), (32, 8), (256, 2))
_EACH_LOAD = 1024


def measure(data: Path, device: str) -> str:
    import transformers

    ids = transformers.AutoTokenizer.from_pretrained(_WORK.model)(sentences(data))["input_ids"]
    rows = [ids[number % len(ids)] for number in range(10_000)]
    with our_server(_WORK.pipelines(data), device) as triton:
        url = triton.addresses.grpc_url
        _, small = _stream(url, rows[:1000])
        before = [_direct(url, rows, *load) for load in _LOADS]
        seconds, large = _stream(url, rows)
        after = [_direct(url, rows, *load) for load in _LOADS]
    rate, best = len(rows) / seconds, np.mean([before, after], axis=0).max()
    return (
        f"A file of 10,000 SST-2 requests runs at **{rate:.0f} a second**, start-up included. That "
        f"is **{rate / best:.0%}** of the classifier's best, {best:.0f}, over direct gRPC calls of "
        f"1, 32 or 256 texts. The process peaks at {large:.0f} MB, and at {small:.0f} MB for 1,000."
    )


def _stream(url: str, rows: list[list[int]]) -> tuple[float, float]:
    """Seconds, and the most megabytes."""
    with tempfile.TemporaryFile("w+") as requests, tempfile.TemporaryFile("w+") as replies:
        for number, row in enumerate(rows):
            fields = {"request_id": number, "token_ids": row, "attention_mask": [1] * len(row)}
            print(json.dumps(fields), file=requests)
        requests.seek(0)
        started, peak = time.monotonic(), 0.0
        command = [sys.executable, "-m", "tritonpipe", "stream", "--url", url]
        with subprocess.Popen(command, stdin=requests, stdout=replies) as process:
            while process.poll() is None:
                peak = max(peak, psutil.Process(process.pid).memory_info().rss / 1e6)
                time.sleep(0.1)
        seconds = time.monotonic() - started
        replies.seek(0)
        if process.returncode or sum("predictions" in line for line in replies) != len(rows):
            raise RuntimeError("the stream failed")
    return seconds, peak


def _direct(url: str, rows: list[list[int]], size: int, clients: int) -> float:
    requests = []
    for first in range(0, _EACH_LOAD, size):
        part = rows[first : first + size]
        ids = np.array([row + [0] * (max(map(len, part)) - len(row)) for row in part])
        requests.append({"token_ids": ids, "attention_mask": (ids != 0).astype(np.int64)})
    with Client(url, retry_for=0) as client:
        timing = with_clients(
            lambda n: client.infer(f"{_WORK.name}_classifier", requests[n]),
            clients,
            requests=len(requests),
        )
    return timing.throughput * size
