"""LiteRT: runs any `.tflite` file, on the CPU."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from tritonpipe.contract.tensors import Array
from tritonpipe.errors import ModelError, gist, needs_extra
from tritonpipe.machine import cores
from tritonpipe.models.scaling import Quantisation
from tritonpipe.models.sources import ModelSource
from tritonpipe.models.tflite_metadata import TfliteMetadata, read_metadata
from tritonpipe.networks.borrowing import Borrowing
from tritonpipe.networks.engines.interface import Engine
from tritonpipe.networks.exported_models import ExportedModel, input_shape
from tritonpipe.networks.outputs import Forward, Outputs

if TYPE_CHECKING:
    from tritonpipe.networks.runtime import Runtime, Traits

_WHOLE_NUMBERS = ("detection_classes", "num_detections")


class LiteRt(Engine):
    name = "LiteRT"
    formats = ("tflite",)

    def accepts(self, traits: Traits, runtime: Runtime) -> bool:
        # If it is not installed, `open` says how to install it.
        return traits.file_format is not None

    def accepts_int8(self, traits: Traits, runtime: Runtime) -> bool:
        return traits.file_format in self.formats

    def gpu_problem(self, gpu: int) -> str | None:
        return "LiteRT runs a .tflite file on the CPU only; for a GPU, export the model to ONNX"

    def open(self, source: ModelSource, runtime: Runtime) -> ExportedModel:
        metadata = read_metadata(source.path)
        session = _Session(source.path, metadata, runtime.threads)
        if runtime.dtype != torch.float32 or (runtime.int8 and not session.is_quantised()):
            raise ModelError(
                "a .tflite file runs in the precision of its export; leave precision out"
            )
        run: Forward = session
        if runtime.threads == 1 and cores() > 1:
            run = Borrowing(session, _Session(source.path, metadata, cores()), source.path.parent)

        picture = session.input
        # LiteRT plans its memory anew for each shape, so the batch keeps its stated size.
        shape = [picture["shape"][0], *picture["shape_signature"][1:]]
        takes_bytes = picture["dtype"] == np.uint8
        return ExportedModel(
            run,
            input_shape(list(map(int, shape))),
            torch.uint8 if takes_bytes else torch.float32,
            {**metadata.exporter, "names": metadata.labels},
            scaling=metadata.scaling,
            quantisation=_quantisation(picture) if takes_bytes else None,
            output_steps={name: out["quantization"][0] for name, out in session.outputs.items()},
        )


class _Session:
    """An interpreter that takes and gives real values, however the file quantises them.

    A uint8 input is the exception: it takes its bytes as they are.
    """

    def __init__(self, path: Path, metadata: TfliteMetadata, threads: int) -> None:
        with needs_extra("litert"):
            from ai_edge_litert.interpreter import Interpreter

        self._interpreter = Interpreter(str(path), num_threads=threads)
        self.input, *others = self._interpreter.get_input_details()
        if others:
            raise ModelError(
                f"expected a picture as its one input, but it also takes {others[0]['name']}"
            )
        _require_known_ops(metadata.ops)
        try:
            self._interpreter.allocate_tensors()
        except RuntimeError as error:
            raise ModelError(
                f"LiteRT can't run it: {gist(error)}; export it with built-in ops only, or to ONNX"
            ) from error
        self._shape = tuple(self.input["shape"])
        names = metadata.detection.output_names if metadata.detection else self._signature_names()
        self.outputs = {
            names.get(output["index"], output["name"]) or f"output{number}": output
            for number, output in enumerate(self._interpreter.get_output_details())
        }

    def is_quantised(self) -> bool:
        tensors = self._interpreter.get_tensor_details()
        return any(len(tensor["quantization_parameters"]["scales"]) for tensor in tensors)

    def _signature_names(self) -> Mapping[int, str]:
        """The names that the model's author gave the outputs, by tensor index."""
        if len(self._interpreter.get_signature_list()) != 1:
            return {}
        outputs = self._interpreter.get_signature_runner().get_output_details()
        return {output["index"]: name for name, output in outputs.items()}

    def __call__(self, pixels: Tensor) -> Outputs:
        if pixels.shape != self._shape:
            self._shape = ()  # If the new shape fails, the old one is gone too.
            self._interpreter.resize_tensor_input(self.input["index"], pixels.shape, strict=True)
            self._interpreter.allocate_tensors()
            self._shape = tuple(pixels.shape)
        self._interpreter.set_tensor(self.input["index"], self._quantised(pixels))
        self._interpreter.invoke()
        return {name: self._real(name, output) for name, output in self.outputs.items()}

    def _quantised(self, pixels: Tensor) -> Array:
        dtype, steps = self.input["dtype"], _quantisation(self.input)
        if steps and pixels.is_floating_point():
            limits = np.iinfo(dtype)
            pixels = (pixels / steps.scale + steps.zero_point).round_()
            pixels.clamp_(limits.min, limits.max)
        return pixels.numpy().astype(dtype, copy=False)

    def _real(self, name: str, output: Mapping[str, Any]) -> Tensor:
        values = torch.from_numpy(self._interpreter.get_tensor(output["index"]))
        if not (steps := _quantisation(output)):
            return values
        values = (values.float() - steps.zero_point) * steps.scale
        return values.round_() if name in _WHOLE_NUMBERS else values


def _quantisation(tensor: Mapping[str, Any]) -> Quantisation | None:
    scale, zero_point = tensor["quantization"]
    quantised = scale and np.issubdtype(tensor["dtype"], np.integer)
    return Quantisation(scale, zero_point) if quantised else None


def _require_known_ops(ops: frozenset[str]) -> None:
    if "edgetpu-custom-op" in ops:
        raise ModelError(
            "it is compiled for an Edge TPU; use the .tflite file that it was compiled from"
        )
    if flex := sorted(op for op in ops if op.startswith("Flex")):
        raise ModelError(
            f"it needs TensorFlow's own ops ({', '.join(flex)}), which LiteRT lacks; export it "
            "with built-in ops only, or to ONNX"
        )
