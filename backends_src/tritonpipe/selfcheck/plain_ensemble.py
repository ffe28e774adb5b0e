"""The baseline that selfcheck times our pipelines against: an ensemble as tutorials write it.

It has three Python models with FP32 tensors between them, and each takes one request at a time.
A request's parameters say which network to run, so one server serves them all.
"""

import json
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch

from tritonpipe.contract.tensors import Array, Tensor
from tritonpipe.selfcheck.python_ensemble import model_config, write_ensemble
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
    code = f"from {__name__} import TritonPythonModel\n"
    steps = [(model_config(step, *ends, backend="python"), code) for step, ends in _STEPS.items()]
    write_ensemble(folder, model_config(NAME, [ITEM], [ANSWER], platform="ensemble"), steps)


class TritonPythonModel:
    """Implements all three steps; the model's name selects one."""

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
