"""Starts us and each peer, and gives all of them one way to be timed."""

import base64
import json
import multiprocessing
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import urllib3
import yaml
from huggingface_hub import hf_hub_download

import environments
from tritonpipe import Client, ServerError
from tritonpipe.bench.load import Timing, with_clients
from tritonpipe.contract.metrics import NETWORK_INSTANCES
from tritonpipe.repository.render import render
from tritonpipe.repository.spec_file import load_spec
from tritonpipe.repository.writing import write
from tritonpipe.selfcheck.load import Load, http_request
from tritonpipe.server.addresses import ANY_FREE_PORTS, Addresses
from tritonpipe.server.serving import ServeOptions, serve_repository, serve_spec
from works import OneCell, Options, Work, as_bytes

_HERE = Path(__file__).parent
_MINILM_EXPORTS = "Xenova/all-MiniLM-L6-v2"
_HTTP = urllib3.PoolManager(maxsize=256, retries=False)


@dataclass(frozen=True)
class Turn:
    timing: Timing
    answers: list[Any]
    """One for each item; None where a contender's answers are not scored."""
    precision: str


Contender = Callable[[Sequence[Any], int, Options], Turn]
"""Times these items, sent by so many clients. The first call waits until it has started."""


def _served(ask: Callable[..., Any], precision: str) -> Contender:
    def timed(items: Sequence[Any], clients: int, options: Options) -> Turn:
        answers = [None] * len(items)

        def call(index: int) -> None:
            answers[index] = ask(items[index], **options)

        return Turn(with_clients(call, clients, requests=len(items)), answers, precision)

    return timed


def _pre_encoded(ask: OneCell, addresses: Addresses, model: str, precision: str) -> Contender:
    """Sends HTTP requests that are encoded beforehand. `tritonclient` can't keep up with a GPU."""

    def timed(items: Sequence[Any], clients: int, options: Options) -> Turn:
        tensors = (ask.input, ask.output)
        encoded = {it: http_request(model, tensors, as_bytes(it), options) for it in set(items)}
        timing, replies = Load(addresses, [encoded[item] for item in items]).run(clients, 0)
        answers = [ask.pick(json.loads(reply)) for _, reply in sorted(replies)]
        return Turn(timing, answers, precision)

    return timed


@contextmanager
def _triton_caller(
    triton: Any, model: str, ask: Callable[..., Any], device: str, precision: str
) -> Iterator[Contender]:
    """Times a served model, through a client that is fast enough for the device."""
    if device == "cuda" and isinstance(ask, OneCell):
        yield _pre_encoded(ask, triton.addresses, model, precision)
    else:
        with Client(triton.addresses.grpc_url, retry_for=0) as client:
            yield _served(partial(ask, client, model), precision)


@contextmanager
def our_server(pipelines: dict[str, Any], device: str, rendered: bool = False) -> Iterator[Any]:
    """Fitted to this machine, or as `render` writes it for any."""
    with _spec_file(pipelines) as path:
        spec, serving = load_spec(path), ServeOptions(device=device)
        if rendered:
            write(render(spec), repository := path.with_name("model_repository"))
        with (
            serve_repository(repository, serving)
            if rendered
            else serve_spec(spec, serving) as triton
        ):
            yield triton


@contextmanager
def ours(
    work: Work,
    data: Path,
    device: str,
    precision: str = "auto",
    rendered: bool = False,
    **settings: object,
) -> Iterator[Contender]:
    """`settings` are more keys for the work's pipeline."""
    work = replace(work, settings=work.settings | settings)
    with our_server(work.pipelines(data, precision), device, rendered) as triton:
        chosen = _chosen_precision(triton.addresses.metrics_url)
        with _triton_caller(triton, work.name, work.task.ask, device, chosen) as contender:
            yield contender


@contextmanager
def our_rest(
    work: Work, data: Path, device: str, precision: str = "auto", encoding: str = "base64"
) -> Iterator[Contender]:
    ports, rest_port = ANY_FREE_PORTS.reserved(), ANY_FREE_PORTS.reserved().http
    flags = [f"--{kind}-port={getattr(ports, kind)}" for kind in ("http", "grpc", "metrics")]
    flags += ["--rest", f"--rest-port={rest_port}", f"--device={device}"]
    ask = partial(_embeddings, f"http://127.0.0.1:{rest_port}", work.name, encoding)
    with (
        _spec_file(work.pipelines(data, precision)) as spec,
        _process(sys.executable, "-m", "tritonpipe", "serve", f"--spec={spec}", *flags) as process,
    ):

        def timed(*turn: Any) -> Turn:
            _wait_for(f"http://127.0.0.1:{rest_port}/v1/models", process)
            return _served(ask, _chosen_precision(ports.metrics_url))(*turn)

        yield timed


@contextmanager
def plain_triton(work: Work, data: Path, device: str, batching: bool) -> Iterator[Contender]:
    from peer_triton import write_repository

    with tempfile.TemporaryDirectory() as folder:
        write_repository(Path(folder), work, data, device, batching)
        ask = OneCell("ITEM", "JSON", lambda answer: answer.get("label"))
        with (
            serve_repository(Path(folder), ServeOptions()) as triton,
            _triton_caller(triton, "plain", ask, device, "fp32") as contender,
        ):
            yield contender


@contextmanager
def litserve(work: Work, data: Path, device: str) -> Iterator[Contender]:
    port = ANY_FREE_PORTS.reserved().http
    url, python = f"http://127.0.0.1:{port}", environments.python("litserve")

    def ask(item: bytes | str, **ignored: float) -> str | None:
        body = {"item": base64.b64encode(as_bytes(item)).decode()}
        return _post(f"{url}/predict", body).get("label")

    with _process(python, _HERE / "peer_litserve.py", work.name, data, device, port) as process:
        yield _paused_between_turns(_served(ask, "fp32"), process, f"{url}/health")


@contextmanager
def infinity(
    onnx_file: str | None, precision: str, work: Work, data: Path, device: str
) -> Iterator[Contender]:
    """On that export of the work's model, or else in torch."""
    python = environments.python("infinity-emb")  # First, since installing it empties its folder.
    home = environments.FOLDER / "infinity-emb" / (onnx_file or "torch")
    (folder := home / "model").mkdir(parents=True, exist_ok=True)
    flags = ["--engine=torch", f"--model-id={work.model}"]
    if onnx_file:  # With optimum 2, it finds an export only in the folder that it runs in.
        flags = ["--engine=optimum", "--model-id=.", "--pooling-method=mean"]
        for name in ("config.json", "tokenizer.json", "tokenizer_config.json", f"onnx/{onnx_file}"):
            shutil.copy(hf_hub_download(_MINILM_EXPORTS, name), folder)
    port = ANY_FREE_PORTS.reserved().http
    url = f"http://127.0.0.1:{port}"
    command = [python.with_name("infinity_emb"), "v2", *flags]
    command += ["--host=127.0.0.1", f"--port={port}", "--url-prefix=/v1", f"--device={device}"]
    command += [f"--served-model-name={work.name}", "--no-model-warmup", "--log-level=error"]
    # It keeps one optimised ONNX file in its cache, whichever file that was made from.
    caches = {"INFINITY_HOME": str(home), "HUGGINGFACE_HUB_CACHE": str(home)}
    with _process(*command, cwd=folder, **caches) as process:
        contender = _served(partial(_embeddings, url, work.name, "base64"), precision)
        yield _paused_between_turns(contender, process, f"{url}/health")


@contextmanager
def no_server(
    make: Callable[..., object], package: str, work: Work, data: Path, device: str
) -> Iterator[Contender]:
    """`make` gives an `in_process.Runner`, in the environment that has `package`."""
    here, there = multiprocessing.Pipe()
    command = [environments.python(package), _HERE / "in_process.py", there.fileno()]

    def timed(*turn: Any) -> Turn:
        here.send(turn)
        return Turn(*here.recv())

    with here, _process(*command, pass_fds=[there.fileno()]):
        there.close()
        here.send(partial(make, work, data, device))
        yield timed


@contextmanager
def _spec_file(pipelines: dict[str, Any]) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "pipelines.yaml"
        path.write_text(yaml.safe_dump({"pipelines": pipelines}))
        yield path


@contextmanager
def _process(
    *command: object, pass_fds: Sequence[int] = (), cwd: Path | None = None, **variables: str
) -> Iterator[subprocess.Popen]:
    """Leads a process group, so that its workers can be paused and ended with it."""
    with subprocess.Popen(
        list(map(str, command)),
        env=os.environ | environments.NO_TELEMETRY | variables,
        stdout=subprocess.DEVNULL,
        pass_fds=pass_fds,
        cwd=cwd,
        start_new_session=True,
    ) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError, subprocess.TimeoutExpired):
                os.killpg(process.pid, signal.SIGCONT)
                process.terminate()
                process.wait(15)
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def _paused_between_turns(awake: Contender, process: subprocess.Popen, health: str) -> Contender:
    """For a server that polls when it is idle, which would take time from the others."""

    def timed(*turn: Any) -> Turn:
        os.killpg(process.pid, signal.SIGCONT)
        try:
            _wait_for(health, process)
            return awake(*turn)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGSTOP)

    return timed


def _wait_for(url: str, process: subprocess.Popen) -> None:
    _HTTP.clear()  # The server may be about to find that its idle connections have timed out.
    while process.poll() is None:
        with suppress(urllib3.exceptions.HTTPError):
            if _HTTP.request("GET", url).status == 200:
                return
        time.sleep(0.5)
    raise RuntimeError(f"this server has stopped: {' '.join(process.args)}")


def _chosen_precision(metrics_url: str) -> str:
    """Of a cascade's networks, the lower."""
    metrics = _HTTP.request("GET", metrics_url).data.decode()
    found = re.findall(rf'^{NETWORK_INSTANCES}\{{.*precision="(\w+)"', metrics, re.MULTILINE)
    return min(found, key=lambda precision: precision == "fp32")


def _embeddings(url: str, model: str, encoding: str, texts: list[str]) -> np.ndarray:
    """Asks as OpenAI's client does."""
    body = {"model": model, "input": texts, "encoding_format": encoding}
    rows = [each["embedding"] for each in _post(f"{url}/v1/embeddings", body)["data"]]
    if encoding == "base64":
        rows = [np.frombuffer(base64.b64decode(row), "<f4") for row in rows]
    return np.array(rows, np.float32)


def _post(url: str, body: dict[str, Any]) -> Any:
    reply = _HTTP.request("POST", url, json=body)
    if reply.status != 200:
        raise ServerError(f"{url} answered {reply.status}")
    return reply.json()
