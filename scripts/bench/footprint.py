"""How soon the default repository is ready, and how much memory it takes under load."""

import time
from pathlib import Path

import psutil

from tritonpipe import Client
from tritonpipe.client.bench.load import with_clients
from tritonpipe.repository.spec_file import STARTER, load_spec
from tritonpipe.server.serving import Serving, serve_spec
from works import photos, sentences

_PHOTOS_A_ROUND, _ROUNDS = 25, 4


def measure(data: Path, device: str) -> str:
    texts, files = [example.text for example in sentences(data)], photos(data)
    started = time.monotonic()
    with (
        serve_spec(load_spec(STARTER), Serving(device=device)) as triton,
        Client(triton.addresses.grpc_url) as client,
    ):
        ready, sizes = time.monotonic() - started, [_gigabytes(triton.process.pid)]
        for turn in range(_ROUNDS):
            batch = files[turn * _PHOTOS_A_ROUND :][:_PHOTOS_A_ROUND]
            with_clients(lambda n, batch=batch: client.detect(batch[n]), 8, requests=len(batch))
            with_clients(lambda n: client.classify(texts[n]), 32, requests=len(texts))
            sizes.append(_gigabytes(triton.process.pid))
    return (
        f"With its weights cached, the default repository is ready in **{ready:.0f} s**. Triton "
        f"and its stages then take **{sizes[0]:.2f} GB** (PSS). After each of {_ROUNDS} rounds of "
        f"{_PHOTOS_A_ROUND} new photos and {len(texts)} sentences they take "
        f"{', '.join(f'{size:.2f}' for size in sizes[1:])} GB."
    )


def _gigabytes(pid: int) -> float:
    family = [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]
    return sum(process.memory_full_info().pss for process in family) / 1e9
