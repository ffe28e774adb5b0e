"""Runs a torch network in ONNX Runtime, whose depthwise convolutions are faster on a CPU."""

import hashlib
import logging
import tempfile
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import torch
from torch import Tensor, nn

from tritonpipe.contract.settings import Engine
from tritonpipe.errors import ModelError, gist
from tritonpipe.machine import cache_folder
from tritonpipe.models.sources import Source
from tritonpipe.networks.graphs import Forward, Outputs, recorder_for
from tritonpipe.networks.network import Network
from tritonpipe.networks.programs import open_program
from tritonpipe.networks.runtime import Runtime
from tritonpipe.vision.framing import Size

_CPU = torch.device("cpu")

log = logging.getLogger(__name__)


def fastest(
    forward: Forward, runtime: Runtime, engine: Engine, size: Size, weights: Path
) -> Network:
    """For a network of one input size. Plain torch, unless ONNX Runtime gives the same faster."""
    suits = not runtime.cuda and runtime.dtype == torch.float32 and engine == "auto"
    if suits and find_spec("onnxruntime") and find_spec("onnx"):
        try:
            in_onnx = replace(runtime, engine="ONNX Runtime")
            return Network(_Translated(_exported(forward, size, weights)), in_onnx)
        except Exception as error:  # The exporter and the engine have many kinds of their own.
            log.warning("running in torch, since ONNX Runtime can't: %s", gist(error))
    return Network(forward, runtime, recorder_for(runtime.device))


class _Translated:
    """A few pictures share all the threads, but of many each gets its own.

    Threads that share a picture meet after every layer, so all wait for one that has lost its
    core to another stage.
    """

    def __init__(self, path: Path) -> None:
        self._threads = torch.get_num_threads()
        self._shared = open_program(Source("onnx", path), _CPU)
        torch.set_num_threads(1)  # For good: what is left to torch is too small to share out.
        self._single = open_program(Source("onnx", path), _CPU)
        self._pool = ThreadPoolExecutor(self._threads)

    def __call__(self, pixels: Tensor) -> Outputs:
        if len(pixels) < max(2, self._threads):
            return self._shared(pixels, channels_last=False)
        parts = list(self._pool.map(lambda one: self._single(one, False), pixels.split(1)))
        return {name: torch.cat([part[name] for part in parts]) for name in parts[0]}


@torch.no_grad()
def _exported(forward: Forward, size: Size, weights: Path) -> Path:
    noise = torch.rand(2, 3, *size, generator=torch.Generator().manual_seed(0))
    expected = forward(noise)
    versions = " ".join(map(version, ("tritonpipe", "torch"))).encode()
    name = hashlib.sha256(versions + weights.read_bytes()).hexdigest()[:32]
    path = cache_folder() / f"{name}.onnx"
    with suppress(ModelError):
        return _checked(path, noise, expected)

    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        _export(forward, noise[:1], list(expected), Path(scratch) / path.name).replace(path)
    return _checked(path, noise, expected)


def _export(forward: Forward, example: Tensor, names: list[str], path: Path) -> Path:
    class Traced(nn.Module):
        def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
            return tuple(forward(pixels).values())

    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            Traced(),
            (example,),
            path,
            dynamo=False,  # Tracing takes a second, and needs no further package.
            input_names=["pixels"],
            output_names=names,
            dynamic_axes={name: {0: "batch"} for name in ("pixels", *names)},
        )
    return path


def _checked(path: Path, noise: Tensor, expected: Outputs) -> Path:
    """A file is trusted only as far as it agrees with torch, so a stale one does no harm."""
    program = open_program(Source("onnx", path), noise.device)
    outputs = program(noise, channels_last=False)
    for name, value in expected.items():
        found = outputs.get(name)
        if found is None or found.shape != value.shape or not found.allclose(value, 1e-3, 1e-3):
            raise ModelError(f"its {name} differs")
    return path
