"""Starts us and each peer, and gives all of them one way to be timed."""

import base64
import json
import multiprocessing
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import urllib3
import yaml

import in_process
from tritonpipe import Client, ServerError
from tritonpipe.bench.load import Timing, with_clients
from tritonpipe.client.inputs import cell
from tritonpipe.repository.render import render
from tritonpipe.repository.spec_file import load_spec
from tritonpipe.repository.writing import write
from tritonpipe.server.addresses import ANY_FREE_PORTS
from tritonpipe.server.serving import ServeOptions, serve_repository, serve_spec
from works import Work


@dataclass
class Contender:
    time: Callable[[Sequence[int], int], Timing]
    """Times the items with these numbers, sent by so many clients."""
    url: str | None = None
    labels: dict[int, str] = field(default_factory=dict)
    """What it answered to each sentence."""


def _served(work: Work, data: Path, ask: Callable[[bytes], str | None], url: str) -> Contender:
    items = [item.encode() if work.text else item for item in work.items(data)]

    def timed(numbers: Sequence[int], clients: int) -> Timing:
        def call(index: int) -> None:
            contender.labels[numbers[index]] = ask(items[numbers[index]])

        return with_clients(call, clients, requests=len(numbers))

    contender = Contender(timed, url)
    return contender


@contextmanager
def our_server(
    pipelines: dict[str, dict[str, str]], device: str, rendered: bool = False
) -> Iterator[object]:
    """Fitted to this machine, or as `render` writes it for any."""
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / "pipelines.yaml").write_text(
            yaml.safe_dump({"pipelines": pipelines})
        )
        spec, serving = load_spec(path), ServeOptions(device=device)
        if rendered:
            write(render(spec), repository := Path(folder) / "model_repository")
        with (
            serve_repository(repository, serving)
            if rendered
            else serve_spec(spec, serving) as triton
        ):
            yield triton


@contextmanager
def ours(
    work: Work, data: Path, device: str, precision: str, rendered: bool = False
) -> Iterator[Contender]:
    pipeline = work.pipeline(data) | {"precision": precision}
    name, result = ("TEXT", "RESULT") if work.text else ("IMAGE", "DETECTIONS")
    with (
        our_server({work.name: pipeline}, device, rendered) as triton,
        Client(triton.addresses.http_url, retry_for=0) as client,
    ):

        def ask(item: bytes) -> str | None:
            reply = client.infer(work.name, {name: cell(item)}, outputs=[result])
            found = json.loads(reply[result][0, 0])
            return found["labels"][0]["label"] if work.text else None

        yield _served(work, data, ask, client.url)


@contextmanager
def plain_triton(work: Work, data: Path, device: str, batching: bool) -> Iterator[Contender]:
    from peer_triton import write_repository

    with tempfile.TemporaryDirectory() as folder:
        write_repository(Path(folder), work, data, device, batching)
        with (
            serve_repository(Path(folder), ServeOptions()) as triton,
            Client(triton.addresses.http_url, retry_for=0) as client,
        ):

            def ask(item: bytes) -> str | None:
                reply = client.infer("plain", {"ITEM": cell(item)})
                return json.loads(reply["JSON"][0, 0]).get("label")

            yield _served(work, data, ask, client.url)


@contextmanager
def litserve(work: Work, data: Path, device: str) -> Iterator[Contender]:
    port = ANY_FREE_PORTS.reserved().http
    url, pool = f"http://127.0.0.1:{port}", urllib3.PoolManager(maxsize=256, retries=False)
    script = Path(__file__).with_name("peer_litserve.py")
    command = [sys.executable, script, work.name, data, device, str(port)]

    def ask(item: bytes) -> str | None:
        reply = pool.request(
            "POST", f"{url}/predict", json={"item": base64.b64encode(item).decode()}
        )
        if reply.status != 200:
            raise ServerError(f"LitServe answered {reply.status}")
        return reply.json().get("label")

    def timed(numbers: Sequence[int], clients: int) -> Timing:
        os.killpg(process.pid, signal.SIGCONT)
        pool.clear()  # It is about to find that its idle connections have timed out.
        try:
            return awake(numbers, clients)
        finally:  # Idle, it polls, and would take time from the others.
            os.killpg(process.pid, signal.SIGSTOP)

    with subprocess.Popen(command, stdout=subprocess.DEVNULL, start_new_session=True) as process:
        try:
            while process.poll() is None:
                with suppress(urllib3.exceptions.HTTPError):
                    if pool.request("GET", f"{url}/health").status == 200:
                        break
                time.sleep(0.5)
            contender = _served(work, data, ask, url)
            awake, contender.time = contender.time, timed
            yield contender
        finally:
            os.killpg(process.pid, signal.SIGKILL)


@contextmanager
def no_server(
    make: Callable[..., object], work: Work, data: Path, device: str
) -> Iterator[Contender]:
    """In place of that many clients, it takes batches of that size."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        pool.submit(in_process.start, make, work, data, device).result()
        yield Contender(lambda numbers, size: pool.submit(in_process.timed, numbers, size).result())
