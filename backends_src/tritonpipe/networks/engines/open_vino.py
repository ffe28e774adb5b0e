"""OpenVINO: runs DETR on an x86 CPU, in FP32 or native BF16.

A network is converted once, and cached together with torch's outputs for trial pictures. Each
start checks it against those, and so needs neither the torch network nor the memory for it.
"""

from __future__ import annotations

import fcntl
import logging
import mmap
import shutil
import tempfile
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from tritonpipe.errors import last_line
from tritonpipe.networks.conversions import Recipe, cache_stem, require_agreement
from tritonpipe.networks.cpu_features import has_native_bf16, has_onednn
from tritonpipe.networks.engines import open_vino_files as files
from tritonpipe.networks.engines.interface import Engine
from tritonpipe.networks.outputs import Forward, Outputs

if TYPE_CHECKING:
    from tritonpipe.networks.runtime import Runtime, Traits

# OpenVINO keeps a kernel for each layer and picture size that it has met, by default up to 5000.
_MOST_KERNELS = 200

log = logging.getLogger(__name__)


class OpenVino(Engine):
    name = "OpenVINO"

    def accepts(self, traits: Traits, runtime: Runtime) -> bool:
        native = (torch.float32, torch.bfloat16) if has_native_bf16() else (torch.float32,)
        suits = traits.compilable and not runtime.cuda and runtime.dtype in native
        return suits and has_onednn() and find_spec("openvino") is not None

    def compile(self, recipe: Recipe, runtime: Runtime) -> Forward:
        stem = _stem(recipe)
        with suppress(Exception):  # It is missing or damaged. Each file has its own kinds of error.
            return _checked(stem, runtime)
        stem.parent.mkdir(parents=True, exist_ok=True)
        with stem.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            with suppress(Exception):  # Another instance may have converted it meanwhile.
                return _checked(stem, runtime)
            return _converted(recipe, stem, runtime)


def _stem(recipe: Recipe) -> Path:
    return cache_stem(recipe.weights, f"{version('openvino')} {recipe.code}")


def _converted(recipe: Recipe, stem: Path, runtime: Runtime) -> Forward:
    """Convert and check it, and cache the files, or else the reason why they fail the check.

    The caller holds the lock for `stem`.
    """
    if (refusal := stem.with_suffix(".refused")).exists():
        raise _refused(refusal)
    log.info("converting it for OpenVINO; later starts take it from %s", stem.parent)
    for unfinished in stem.parent.glob(f"{stem.name}-*"):  # From a start that was cut short.
        shutil.rmtree(unfinished, ignore_errors=True)
    with tempfile.TemporaryDirectory(prefix=f"{stem.name}-", dir=stem.parent) as scratch:
        files.write_files(recipe.build, fresh := Path(scratch) / stem.name)
        if _stem(recipe) != stem:
            raise RuntimeError("its weights changed while it was converted")
        try:
            forward = _checked(fresh, runtime)
        except RuntimeError as error:
            refusal.write_text(last_line(str(error)))
            raise _refused(refusal) from error
        for file in list(Path(scratch).iterdir()):
            file.replace(stem.parent / file.name)
    return forward


def _refused(refusal: Path) -> RuntimeError:
    log.info("delete %s to try OpenVINO again", refusal)
    return RuntimeError(refusal.read_text())


def _checked(stem: Path, runtime: Runtime) -> Forward:
    """The network, compiled anew after its check, which frees weights laid out for tiny sizes."""
    _check(stem, replace(runtime, dtype=torch.float32))  # BF16's rounding could hide a fault.
    return _Compiled(stem, runtime)


def _check(stem: Path, runtime: Runtime) -> None:
    expected = torch.load(stem.with_suffix(files.EXPECTED), weights_only=True)
    forward = _Compiled(stem, runtime)
    for picture, outputs in zip(files.trial_pictures(), expected, strict=True):
        require_agreement(forward(picture), outputs)


class _Compiled:
    """The pass for one picture [1,3,H,W], on all of the runtime's threads."""

    def __init__(self, stem: Path, runtime: Runtime) -> None:
        openvino = files.import_openvino()
        with stem.with_suffix(files.WEIGHTS).open("rb") as file:
            self._mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
        weights = openvino.Tensor(np.frombuffer(self._mapping, np.uint8), shared_memory=True)
        settings = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_NUM_THREADS": runtime.threads,
            "INFERENCE_PRECISION_HINT": "f32" if runtime.dtype == torch.float32 else "bf16",
            "ENABLE_CPU_PINNING": False,  # Or every instance would take the same cores.
            "CPU_RUNTIME_CACHE_CAPACITY": str(_MOST_KERNELS),
        }
        core = openvino.Core()
        model = core.read_model(stem.with_suffix(files.GRAPH).read_bytes(), weights)
        self._request = core.compile_model(model, "CPU", settings).create_infer_request()

    def __call__(self, pixels: Tensor) -> Outputs:
        rows = pixels.permute(0, 2, 3, 1).contiguous().numpy()
        results = self._request.infer(rows, share_inputs=True)
        # OpenVINO works from copies of the weights, laid out for its kernels. So the file's pages
        # can go; they are read again if a picture's size calls for another layout.
        self._mapping.madvise(mmap.MADV_DONTNEED)
        return {port.any_name: torch.from_numpy(value) for port, value in results.items()}
