"""How soon the default repository is ready, and how much memory it takes under load."""

import signal
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from pathlib import Path
from statistics import mean

import psutil

from samples import photos, sentences
from tritonpipe import Client
from tritonpipe.bench.load import with_clients
from tritonpipe.repository.spec_file import STARTER
from tritonpipe.server.addresses import ANY_FREE_PORTS

_PHOTOS_A_ROUND, _ROUNDS = 25, 4
_SAMPLE_SECONDS = 0.5


def measure(data: Path, device: str) -> str:
    ports = ANY_FREE_PORTS.reserved()
    command = [Path(sys.executable).with_name("tritonpipe"), "serve", f"--spec={STARTER}"]
    command += [f"--{kind}-port={getattr(ports, kind)}" for kind in ("http", "grpc", "metrics")]
    started = time.monotonic()
    with (
        subprocess.Popen([*command, f"--device={device}"], stdout=sys.stderr) as serve,
        Client(ports.http_url) as client,
    ):
        try:
            while not client.ready():
                if serve.poll() is not None:
                    raise RuntimeError("the server did not start")
                time.sleep(0.1)
            ready, idle = time.monotonic() - started, _gigabytes(serve.pid)
            rounds = [_during(partial(_load, client, data, n), serve.pid) for n in range(_ROUNDS)]
        finally:
            serve.send_signal(signal.SIGTERM)
    return (
        f"With its weights cached, the default repository is ready in **{ready:.0f} s**. `serve`, "
        f"Triton and the stages then take **{idle:.2f} GB** (PSS) in all. In {_ROUNDS} rounds of "
        f"{_PHOTOS_A_ROUND} new photos and {len(sentences(data))} sentences, sampled twice a "
        f"second, they average {', '.join(f'{mean(sizes):.2f}' for sizes in rounds)} GB, and "
        f"peak at **{max(map(max, rounds)):.2f} GB**."
    )


def _load(client: Client, data: Path, turn: int) -> None:
    files, texts = photos(data)[turn * _PHOTOS_A_ROUND :], sentences(data)
    for timing in (
        with_clients(lambda n: client.detect(files[n]), 8, requests=_PHOTOS_A_ROUND),
        with_clients(lambda n: client.classify(texts[n]), 32, requests=len(texts)),
    ):
        if timing.errors:
            raise RuntimeError(f"requests failed: {timing.errors}")


def _during(work: Callable[[], None], pid: int) -> list[float]:
    sizes = []
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(work)
        while wait([running], _SAMPLE_SECONDS).not_done:
            sizes.append(_gigabytes(pid))
    running.result()
    return sizes


def _gigabytes(pid: int) -> float:
    family = [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]
    return sum(process.memory_full_info().pss for process in family) / 1e9
