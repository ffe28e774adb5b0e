"""A three-step Triton ensemble as tutorials write it, with FP32 tensors between the steps."""

from pathlib import Path

from plain import PLAIN
from tritonpipe.contract.tensors import Tensor
from tritonpipe.selfcheck.python_ensemble import model_config, write_ensemble
from works import Work

_MODEL_PY = """\
import json, sys
from pathlib import Path

import numpy as np
import triton_python_backend_utils as triton

sys.path.insert(0, {here!r})
from plain import PLAIN


class TritonPythonModel:
    def initialize(self, args):
        self.plain = PLAIN[{work!r}](Path({data!r}), {device!r})

    def execute(self, requests):
        items = [{{t.name(): t.as_numpy()[0] for t in request.inputs()}} for request in requests]
        return [
            triton.InferenceResponse(
                [triton.Tensor(name, np.ascontiguousarray(v[None])) for name, v in result.items()]
            )
            for result in {results}
        ]
"""
_RESULTS = {
    "before": '[self.plain.before(item["ITEM"][0]) for item in items]',
    "network": "self.plain.network(items)",
    "after": '[{"JSON": np.array([json.dumps(self.plain.after(i))], object)} for i in items]',
}
_ITEM, _JSON = Tensor("ITEM", "BYTES", (1,)), Tensor("JSON", "BYTES", (1,))


def write_repository(folder: Path, work: Work, data: Path, device: str, batching: bool) -> None:
    """The ensemble is named `plain`."""
    encoded, raw = (
        [Tensor(*row) for row in rows] for rows in (PLAIN[work.name].encoded, PLAIN[work.name].raw)
    )
    tensors = {
        "before": ([_ITEM], encoded),
        "network": (encoded[:1], raw),
        "after": (raw + encoded[1:], [_JSON]),
    }
    places = {"here": str(Path(__file__).parent), "data": str(data)}
    steps = []
    for step, ends in tensors.items():
        config = model_config(step, *ends, max_batch_size=work.clients, backend="python")
        if batching and step == "network":
            config.dynamic_batching.max_queue_delay_microseconds = 1000
            config.input[0].allow_ragged_batch = True
        code = _MODEL_PY.format(work=work.name, device=device, results=_RESULTS[step], **places)
        steps.append((config, code))
    whole = model_config(
        "plain", [_ITEM], [_JSON], max_batch_size=work.clients, platform="ensemble"
    )
    write_ensemble(folder, whole, steps)
