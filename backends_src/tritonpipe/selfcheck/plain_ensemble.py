"""The peer for timing: an ensemble as tutorials write it.

It has three Python models with FP32 tensors between them, and each takes one request at a time.
A request's parameters say which specimen to run, so one server does for all.
"""

import json
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch

from tritonpipe.contract.tensors import Array, Tensor
from tritonpipe.repository.protobuf import config_text, data_type, pb
from tritonpipe.selfcheck.specimens import SPECIMENS
from tritonpipe.selfcheck.specimens.specimen import Specimen

NAME = "plain"
ITEM, ANSWER = Tensor("ITEM", "BYTES", (1, 1)), Tensor("ANSWER", "BYTES", (1,))
_INPUT, _SIZE = Tensor("INPUT", "FP32", (-1, -1, -1)), Tensor("SIZE", "INT64", (2,))
_SCORES, _BOXES = Tensor("SCORES", "FP32", (-1, -1)), Tensor("BOXES", "FP32", (-1, 4))
# Each step's inputs and outputs.
_STEPS = {
    "preprocess": ([ITEM], [_INPUT, _SIZE]),
    "network": ([_INPUT], [_SCORES, _BOXES]),
    "postprocess": ([_SCORES, _BOXES, _SIZE], [ANSWER]),
}


def write_repository(folder: Path) -> None:
    ensemble = _config(NAME, [ITEM], [ANSWER], platform="ensemble")
    for step, (inputs, outputs) in _STEPS.items():
        config = _config(step, inputs, outputs, backend="python")
        config.instance_group.add(kind="KIND_CPU")  # The network moves itself to its device.
        code = f"from {__name__} import TritonPythonModel\n"
        (_write(folder, config) / "model.py").write_text(code)
        reads, writes = ({t.name: t.name for t in side} for side in (inputs, outputs))
        ensemble.ensemble_scheduling.step.add(
            model_name=step, model_version=-1, input_map=reads, output_map=writes
        )
    _write(folder, ensemble)


def _config(name: str, inputs: list[Tensor], outputs: list[Tensor], **kind: str) -> Any:
    config = pb.ModelConfig(name=name, **kind)
    for entries, side in ((config.input, inputs), (config.output, outputs)):
        for tensor in side:
            entries.add(name=tensor.name, data_type=data_type(tensor.datatype), dims=tensor.dims)
    return config


def _write(folder: Path, config: Any) -> Path:
    version: Path = folder / config.name / "1"
    version.mkdir(parents=True)
    (version.parent / "config.pbtxt").write_text(config_text(config))
    return version


class TritonPythonModel:
    """Any of the three steps."""

    def initialize(self, args: dict[str, str]) -> None:
        self._step = args["model_name"]
        if self._step != "network":
            torch.set_num_threads(1)  # Three full pools of threads would fight for the cores.

    def execute(self, requests: list[Any]) -> list[Any]:
        import triton_python_backend_utils as triton

        [request] = requests
        inputs, outputs = _STEPS[self._step]
        given = [triton.get_input_tensor_by_name(request, t.name).as_numpy() for t in inputs]
        results = self._run(given, **json.loads(request.parameters()))
        tensors = map(triton.Tensor, (t.name for t in outputs), map(np.ascontiguousarray, results))
        return [triton.InferenceResponse(list(tensors))]

    @torch.inference_mode()
    def _run(self, given: list[Array], name: str, folder: str, device: str) -> list[Array]:
        specimen = _specimen(name, folder, device if self._step == "network" else "cpu")
        if self._step == "preprocess":
            return [part.numpy() for part in specimen.preprocess(given[0].item())]
        tensors = list(map(torch.from_numpy, given))
        if self._step == "network":
            return [part[0].cpu().numpy() for part in specimen.forward(tensors[0][None].to(device))]
        return [np.array([json.dumps(specimen.postprocess(*tensors))], object)]


@lru_cache(maxsize=1)
def _specimen(name: str, folder: str, device: str) -> Specimen:
    return SPECIMENS[name](Path(folder), device)
