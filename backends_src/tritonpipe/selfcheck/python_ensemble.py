"""Writes an ensemble of Python models with none of our stages, to time ours against."""

from collections.abc import Sequence
from pathlib import Path

from tritonpipe.contract.tensors import Tensor
from tritonpipe.repository.protobuf import Config, config_text, data_type, pb


def model_config(
    name: str, inputs: Sequence[Tensor], outputs: Sequence[Tensor], **fields: object
) -> Config:
    config = pb.ModelConfig(name=name, **fields)
    for entries, side in ((config.input, inputs), (config.output, outputs)):
        for tensor in side:
            entries.add(name=tensor.name, data_type=data_type(tensor.datatype), dims=tensor.dims)
    return config


def write_ensemble(folder: Path, ensemble: Config, steps: Sequence[tuple[Config, str]]) -> None:
    """Each step is a config and the text of its `model.py`. Tensors are wired by their names."""
    for config, code in steps:
        config.instance_group.add(kind="KIND_CPU")  # A network moves itself to its device.
        reads, writes = ({t.name: t.name for t in side} for side in (config.input, config.output))
        ensemble.ensemble_scheduling.step.add(
            model_name=config.name, model_version=-1, input_map=reads, output_map=writes
        )
        (_write(folder, config) / "model.py").write_text(code)
    _write(folder, ensemble)


def _write(folder: Path, config: Config) -> Path:
    version: Path = folder / config.name / "1"
    version.mkdir(parents=True)
    (version.parent / "config.pbtxt").write_text(config_text(config))
    return version
