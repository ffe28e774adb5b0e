"""Embeddings in batches of 32: through the REST API, beside direct calls to the same Triton.

Run `python scripts/bench/rest.py` on an idle machine. The ways take turns, so that a change in the
machine's speed affects them alike.
"""

import argparse
import base64
import csv
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import urllib3

from tritonpipe import Client
from tritonpipe.bench.load import with_clients

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
BATCH, BATCHES_PER_TURN = 32, 16
DATA = Path(__file__).resolve().parents[3] / "shared" / "data"

Embed = Callable[[list[str]], np.ndarray]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    with (options.data / "stsb" / "dev.csv").open(encoding="utf-8", newline="") as table:
        texts = [row[0] for row in csv.reader(table)][::2]
    batches = [texts[n * BATCH : (n + 1) * BATCH] for n in range(BATCHES_PER_TURN)]

    with (
        served() as (process, urls),
        Client(urls["http"]) as http,
        Client(urls["grpc"]) as grpc,
        urllib3.connection_from_url(urls["rest"], maxsize=8) as rest,
    ):
        ways: dict[str, Embed] = {
            "direct, HTTP": partial(direct, http),
            "direct, gRPC": partial(direct, grpc),
            "REST, base64": partial(through_rest, rest, "base64"),
            "REST, float": partial(through_rest, rest, "float"),
        }
        for embed in ways.values():
            np.testing.assert_allclose(embed(batches[0]), direct(http, batches[0]), atol=1e-2)
        print("| Clients | Way | Texts a second | Of the best direct | CPU of `serve`, ms a call |")
        print("| --- | --- | --- | --- | --- |")
        for clients in (1, 4):
            compare(ways, batches, clients, options.rounds, process)


def compare(
    ways: dict[str, Embed],
    batches: list[list[str]],
    clients: int,
    rounds: int,
    serve: psutil.Process,
) -> None:
    seconds, cpu = dict.fromkeys(ways, 0.0), dict.fromkeys(ways, 0.0)
    for _ in range(rounds):
        for name, embed in ways.items():
            before = sum(serve.cpu_times()[:2])
            timing = with_clients(lambda n, f=embed: f(batches[n]), clients, requests=len(batches))
            if timing.errors:
                raise RuntimeError(timing.errors)
            seconds[name] += timing.seconds
            cpu[name] += sum(serve.cpu_times()[:2]) - before
    calls, best = rounds * len(batches), min(seconds[it] for it in ways if "direct" in it)
    for name, took in seconds.items():
        rate, each = calls * BATCH / took, 1000 * cpu[name] / calls
        print(f"| {clients} | {name} | {rate:.0f} | {best / took:.0%} | {each:.1f} |", flush=True)


def direct(client: Client, texts: list[str]) -> np.ndarray:
    return client.infer("vectors", {"TEXT": np.array(texts, object)[:, None]})["EMBEDDING"]


def through_rest(pool: urllib3.HTTPConnectionPool, encoding: str, texts: list[str]) -> np.ndarray:
    body = {"model": "vectors", "input": texts, "encoding_format": encoding}
    rows = [
        it["embedding"] for it in pool.request("POST", "/v1/embeddings", json=body).json()["data"]
    ]
    if encoding == "base64":
        rows = [np.frombuffer(base64.b64decode(row), "<f4") for row in rows]
    return np.array(rows, np.float32)


@contextmanager
def served() -> Iterator[tuple[psutil.Process, dict[str, str]]]:
    """`serve --rest`, and the addresses in its `ready` entry."""
    with tempfile.TemporaryDirectory() as folder:
        spec = Path(folder, "pipelines.yaml")
        pipelines = {"vectors": {"task": "text-embedding", "model": MODEL}}
        spec.write_text(json.dumps({"pipelines": pipelines}))
        ports = [f"--{name}-port=0" for name in ("http", "grpc", "metrics", "rest")]
        flags = [f"--spec={spec}", "--rest", "--log-format=json", *ports]
        command = [sys.executable, "-m", "tritonpipe", "serve", *flags]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            try:
                entry = {}
                for entry in map(json.loads, process.stderr):
                    if entry.get("event") == "ready":
                        break
                else:
                    raise RuntimeError(f"the server did not start: {entry.get('message')}")
                yield psutil.Process(process.pid), entry
            finally:
                process.terminate()
                process.communicate()


if __name__ == "__main__":
    main()
