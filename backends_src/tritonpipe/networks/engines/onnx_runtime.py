"""Runs a torch network in ONNX Runtime, whose depthwise convolutions are faster on a CPU."""

import hashlib
import logging
import tempfile
import warnings
from contextlib import suppress
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from pathlib import Path

import torch
from torch import Tensor, nn

from tritonpipe.contract.settings import Engine
from tritonpipe.errors import ModelError, gist
from tritonpipe.machine import cache_folder, cores, has_onnx_runtime
from tritonpipe.models.sources import ModelSource
from tritonpipe.networks.borrowing import Borrowing
from tritonpipe.networks.engines.cuda_graphs import Forward, Outputs, recorder_for
from tritonpipe.networks.exported_models import open_program
from tritonpipe.networks.network import Network
from tritonpipe.networks.runtime import Runtime
from tritonpipe.vision.framing import Size

_CPU = torch.device("cpu")

log = logging.getLogger(__name__)


def fastest(
    forward: Forward, runtime: Runtime, engine: Engine, size: Size, weights: Path
) -> Network:
    """For a network of one input size. Plain torch, unless ONNX Runtime gives the same faster."""
    suits = not runtime.cuda and runtime.dtype == torch.float32 and engine == "auto"
    if suits and has_onnx_runtime():
        try:
            return _translated(forward, runtime, size, weights)
        except Exception as error:  # The exporter and the engine have many kinds of their own.
            log.warning("running in torch, since ONNX Runtime can't: %s", gist(error))
    return Network(forward, runtime, recorder_for(runtime.device))


def _translated(forward: Forward, runtime: Runtime, size: Size, weights: Path) -> Network:
    versions = " ".join(map(version, ("tritonpipe", "torch"))).encode()
    name = hashlib.sha256(versions + weights.read_bytes()).hexdigest()[:32]
    path = cache_folder() / f"{name}.onnx"
    solo, runtime = _exported(forward, size, path), replace(runtime, engine="ONNX Runtime")
    if runtime.threads > 1:
        network = Network(_opened(path, runtime.threads), runtime, solo=solo)
    else:
        narrow = partial(_one_by_one, solo)
        wide = _opened(path, cores()) if cores() > 1 else narrow
        # Not at the file: at a first start, each instance replaces it with its own export.
        network = Network(Borrowing(narrow, wide, path.parent), runtime)
    torch.set_num_threads(1)  # For good: what is left to torch is too small to share out.
    return network


def _one_by_one(forward: Forward, pixels: Tensor) -> Outputs:
    """On one core, a batch's feature maps only push each other out of the cache."""
    if len(pixels) == 1:
        return forward(pixels)
    parts = list(map(forward, pixels.split(1)))
    return {name: torch.cat([part[name] for part in parts]) for name in parts[0]}


def _opened(path: Path, threads: int = 1) -> Forward:
    return partial(open_program(ModelSource("onnx", path), _CPU, threads), channels_last=False)


@torch.no_grad()
def _exported(forward: Forward, size: Size, path: Path) -> Forward:
    noise = torch.rand(2, 3, *size, generator=torch.Generator().manual_seed(0))
    expected = forward(noise)
    with suppress(ModelError):
        return _checked(_opened(path), noise, expected)

    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        _export(forward, noise[:1], list(expected), Path(scratch) / path.name).replace(path)
    return _checked(_opened(path), noise, expected)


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


def _checked(translation: Forward, noise: Tensor, expected: Outputs) -> Forward:
    """A file is trusted only as far as it agrees with torch, so a stale one does no harm."""
    outputs = translation(noise)
    for name, value in expected.items():
        found = outputs.get(name)
        if found is None or found.shape != value.shape or not found.allclose(value, 1e-3, 1e-3):
            raise ModelError(f"its {name} differs")
    return translation
