"""ONNX Runtime: opens ONNX files, and takes over SSDs and ResNets on a CPU, in FP32."""

from __future__ import annotations

import re
import tempfile
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from tritonpipe.errors import ModelError, needs_extra
from tritonpipe.machine import cores, has_onnx_runtime
from tritonpipe.models.sources import ModelSource
from tritonpipe.networks.borrowing import Borrowing
from tritonpipe.networks.conversions import Traceable, cache_stem, require_agreement
from tritonpipe.networks.engines.interface import Engine
from tritonpipe.networks.exported_models import ExportedModel, input_shape
from tritonpipe.networks.outputs import Forward, Outputs
from tritonpipe.vision.framing import Size

if TYPE_CHECKING:
    from tritonpipe.networks.runtime import Runtime, Traits

_INPUT_TYPES = {"float": torch.float32, "float16": torch.float16, "uint8": torch.uint8}


class OnnxRuntime(Engine):
    name = "ONNX Runtime"
    formats = ("onnx",)

    def accepts(self, traits: Traits, runtime: Runtime) -> bool:
        if traits.file_format:
            return True  # If it is not installed, `open` says how to install it.
        suits = traits.convertible and not runtime.cuda and runtime.dtype == torch.float32
        return suits and has_onnx_runtime()

    def accepts_int8(self, traits: Traits, runtime: Runtime) -> bool:
        return traits.file_format in self.formats

    def gpu_problem(self, gpu: int) -> str | None:
        """Without this check, ONNX Runtime would quietly use the CPU."""
        with needs_extra("onnx"):
            import onnxruntime
            from onnxruntime.datasets import get_example

        provider = "CUDAExecutionProvider"
        if provider not in onnxruntime.get_available_providers():
            return f"ONNX Runtime has no {provider}; replace onnxruntime with onnxruntime-gpu"
        providers = [(provider, {"device_id": gpu})]
        session = onnxruntime.InferenceSession(get_example("sigmoid.onnx"), providers=providers)
        if provider not in session.get_providers():
            return (
                f"ONNX Runtime's {provider} did not load; install the onnxruntime-gpu that is "
                f"built for torch's CUDA {torch.version.cuda}"
            )
        return None

    def open(self, source: ModelSource, runtime: Runtime) -> ExportedModel:
        if runtime.dtype != torch.float32 or (runtime.int8 and not _is_quantised(source.path)):
            raise ModelError(
                "an ONNX file runs in the precision of its export; leave precision out"
            )
        return open_session(source.path, runtime)

    @torch.no_grad()
    def convert(
        self, forward: Forward, size: Size, weights: Path, runtime: Runtime
    ) -> tuple[Forward, Forward | None]:
        noise = torch.rand(2, 3, *size, generator=torch.Generator().manual_seed(0))
        expected = forward(noise)
        # One file's weights can serve several networks, such as a classifier and an embedder.
        shapes = {name: list(value.shape) for name, value in expected.items()}
        path = cache_stem(weights, f"{size} {shapes}").with_suffix(".onnx")

        def checked(threads: int) -> Forward:
            exported = _open_export(path, replace(runtime, threads=threads))
            require_agreement(exported(noise), expected)
            return exported

        try:
            single = checked(1)
        except (ModelError, RuntimeError):  # It is missing, damaged or stale.
            _export(forward, noise[:1], list(expected), path)
            single = checked(1)
        # The folder is locked, since at a first start each instance replaces the file.
        return passes(single, checked, runtime.threads, path.parent)


def passes(
    single: Forward, with_threads: Callable[[int], Forward], threads: int, lock_folder: Path
) -> tuple[Forward, Forward | None]:
    """What `convert` returns, for an instance with so many threads."""
    if threads > 1:
        return with_threads(threads), single
    one_core = partial(_one_by_one, single)
    all_cores = with_threads(cores()) if cores() > 1 else one_core
    return Borrowing(one_core, all_cores, lock_folder), None


def _is_quantised(path: Path) -> bool:
    with needs_extra("onnx"):
        import onnx

    nodes = onnx.load(path, load_external_data=False).graph.node
    return any(re.search("Integer|QLinear|Dequantize", node.op_type) for node in nodes)


def open_session(model: Path | bytes, runtime: Runtime) -> ExportedModel:
    with needs_extra("onnx"):
        import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = runtime.threads
    options.add_session_config_entry("session.force_spinning_stop", "1")
    providers: list[Any] = ["CPUExecutionProvider"]
    if runtime.cuda:
        cuda = {"device_id": runtime.device.index, "use_tf32": int(runtime.tf32)}
        providers.insert(0, ("CUDAExecutionProvider", cuda))
    # With its fallback, a CUDA error would move the session to the CPU for good.
    session = onnxruntime.InferenceSession(model, options, providers, enable_fallback=0)

    picture, *masks = session.get_inputs()
    if others := [mask.name for mask in masks if mask.name != "pixel_mask"]:
        raise ModelError(f"expected a picture as its one input, but it also takes {others[0]}")
    names = [output.name for output in session.get_outputs()]

    def run(pixels: Tensor) -> Outputs:
        feed = {picture.name: pixels.cpu().numpy()}
        for mask in masks:
            sides = zip(mask.shape[1:], pixels.shape[2:], strict=True)
            shape = [fixed if isinstance(fixed, int) else side for fixed, side in sides]
            feed[mask.name] = torch.ones(len(pixels), *shape, dtype=torch.int64).numpy()
        values = session.run(names, feed)
        return {name: torch.from_numpy(value) for name, value in zip(names, values, strict=True)}

    dtype = _INPUT_TYPES[picture.type.removeprefix("tensor(").removesuffix(")")]
    metadata = session.get_modelmeta().custom_metadata_map
    return ExportedModel(run, input_shape(picture.shape), dtype, metadata, thread_safe=True)


def _one_by_one(forward: Forward, pixels: Tensor) -> Outputs:
    """Run each picture alone: on one core, a batch's feature maps only crowd the cache."""
    if len(pixels) == 1:
        return forward(pixels)
    parts = list(map(forward, pixels.split(1)))
    return {name: torch.cat([part[name] for part in parts]) for name in parts[0]}


def _open_export(path: Path, runtime: Runtime) -> Forward:
    return partial(runtime.open(ModelSource("onnx", path)), channels_last=False)


def _export(forward: Forward, example: Tensor, names: list[str], path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory(dir=path.parent) as scratch,
        warnings.catch_warnings(action="ignore"),
    ):
        torch.onnx.export(
            Traceable(forward),
            (example,),
            unfinished := Path(scratch) / path.name,
            dynamo=False,  # Tracing takes a second, and needs no further package.
            input_names=["pixels"],
            output_names=names,
            dynamic_axes={name: {0: "batch"} for name in ("pixels", *names)},
        )
        unfinished.replace(path)
