"""A three-step Triton ensemble as tutorials write it, with FP32 tensors between the steps."""

from pathlib import Path

from plain import PLAIN
from tritonpipe.contract.tensors import Tensor
from tritonpipe.repository.protobuf import config_text, data_type, pb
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
    ensemble = _config("plain", [_ITEM], [_JSON], work.batch, platform="ensemble")
    for step, (inputs, outputs) in tensors.items():
        config = _config(step, inputs, outputs, work.batch, backend="python")
        config.instance_group.add(kind="KIND_CPU")  # The model moves itself to its device.
        if batching and step == "network":
            config.dynamic_batching.max_queue_delay_microseconds = 1000
            config.input[0].allow_ragged_batch = True
        reads, writes = ({t.name: t.name for t in side} for side in (inputs, outputs))
        ensemble.ensemble_scheduling.step.add(
            model_name=step, model_version=-1, input_map=reads, output_map=writes
        )
        places = {"here": str(Path(__file__).parent), "data": str(data)}
        code = _MODEL_PY.format(work=work.name, device=device, results=_RESULTS[step], **places)
        (_write(folder, config) / "model.py").write_text(code)
    _write(folder, ensemble)


def _config(
    name: str, inputs: list[Tensor], outputs: list[Tensor], most: int, **kind: str
) -> object:
    config = pb.ModelConfig(name=name, max_batch_size=most, **kind)
    for entries, side in ((config.input, inputs), (config.output, outputs)):
        for tensor in side:
            entries.add(name=tensor.name, data_type=data_type(tensor.datatype), dims=tensor.dims)
    return config


def _write(folder: Path, config: object) -> Path:
    (version := folder / config.name / "1").mkdir(parents=True)
    (version.parent / "config.pbtxt").write_text(config_text(config))
    return version
