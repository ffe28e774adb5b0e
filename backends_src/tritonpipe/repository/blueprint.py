"""The two kinds of model that a pipeline is made of: stages, and ensembles that wire them."""

import copy
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations

from tritonpipe.contract.settings import LONGEST_TIMEOUT, Settings
from tritonpipe.contract.tensors import Tensor
from tritonpipe.repository.dataflow import Flow
from tritonpipe.repository.protobuf import Config, config_text, data_type, pb

INNER_PREFIX = "all."
"""Starts each output of an inner ensemble, so that clients do not take it for a pipeline."""
_MOST_OUTPUTS_TRIED = 12
_MODEL_PY = """\
from tritonpipe.stages.backend import triton_model
from tritonpipe.stages.{module} import {stage}

TritonPythonModel = triton_model({stage})
"""


@dataclass(frozen=True)
class Blueprint:
    """One model of a repository."""

    about: str
    config: Config
    inputs: Sequence[Tensor]
    outputs: Sequence[Tensor]
    other_files: Mapping[str, bytes]

    @property
    def name(self) -> str:
        return str(self.config.name)

    @property
    def is_ensemble(self) -> bool:
        return bool(self.config.platform == "ensemble")

    def files(self) -> dict[str, bytes]:
        """By path from the repository's root."""
        text = f"# {self.about}\n{config_text(self.config)}"
        files = {**self.other_files, "config.pbtxt": text.encode()}
        return {f"{self.name}/{path}": data for path, data in files.items()}


@dataclass(frozen=True)
class Scheduling:
    max_items: int
    """0 for a model that Triton does not batch."""
    max_queue: int
    timeout: float | None
    instances: int = 1
    device: str = "cpu"
    items_at_once: int | None = None
    """Keeps one instance from taking a whole queue while the others are idle."""


@dataclass(frozen=True)
class EnsembleStep:
    """A model in an ensemble. Tensors are wired by name, but for those that are renamed."""

    model: Blueprint
    reads: Mapping[str, str] = field(default_factory=dict)
    writes: Mapping[str, str] = field(default_factory=dict)


def stage(
    name: str,
    about: str,
    module: str,
    inputs: Sequence[Tensor],
    outputs: Sequence[Tensor],
    settings: Settings,
    scheduling: Scheduling,
    files: Mapping[str, bytes] | None = None,
) -> Blueprint:
    config = _config(name, inputs, outputs, scheduling.max_items)
    config.backend = "python"
    for key, value in settings.to_parameters().items():
        config.parameters[key].string_value = value
    _schedule(config, scheduling)
    code = _MODEL_PY.format(module=module, stage=class_name(module))
    return Blueprint(about, config, inputs, outputs, {**(files or {}), "1/model.py": code.encode()})


def class_name(module: str) -> str:
    """The stage that a module of `tritonpipe.stages` holds."""
    return module.title().replace("_", "")


def ensemble(
    name: str,
    about: str,
    inputs: Sequence[Tensor],
    outputs: Sequence[Tensor],
    steps: Sequence[EnsembleStep],
    max_items: int,
) -> Blueprint:
    config = _config(name, inputs, outputs, max_items)
    config.platform = "ensemble"
    # Triton refuses a tensor that nothing reads, so a step maps only the outputs that are used.
    used = {step.reads.get(t.name, t.name) for step in steps for t in step.model.inputs}
    used |= {tensor.name for tensor in outputs}
    available = {tensor.name for tensor in inputs}
    for step in steps:
        reads = {t.name: step.reads.get(t.name, t.name) for t in step.model.inputs}
        writes = {t.name: step.writes.get(t.name, t.name) for t in step.model.outputs}
        config.ensemble_scheduling.step.add(
            model_name=step.model.name,
            model_version=-1,
            input_map={own: wire for own, wire in reads.items() if wire in available},
            output_map={own: wire for own, wire in writes.items() if wire in used},
        )
        available |= set(writes.values())
    # An ensemble needs a version folder, and git drops empty ones.
    return Blueprint(about, config, inputs, outputs, {"1/.gitkeep": b""})


def for_any_outputs(model: Blueprint) -> list[Blueprint]:
    """An ensemble that answers a request for any of its outputs, after any that it needs.

    Triton skips the steps that such a request does not need, but with some wirings it
    miscounts. An ensemble inside another is always asked for everything.
    """
    flow, names = Flow(model.config), [tensor.name for tensor in model.outputs]
    requests = (asked for size in range(1, len(names)) for asked in combinations(names, size))
    if len(names) <= _MOST_OUTPUTS_TRIED and not any(flow.stalls(names, a) for a in requests):
        return [model]
    private = {name: INNER_PREFIX + name for name in names}
    config = copy.deepcopy(model.config)
    config.name = f"{model.name}_steps"
    for entry in config.output:
        entry.name = private[entry.name]
    for step in config.ensemble_scheduling.step:
        for wires in (step.input_map, step.output_map):
            wires.update({own: private.get(wire, wire) for own, wire in wires.items()})
    outputs = [replace(tensor, name=private[tensor.name]) for tensor in model.outputs]
    inner = replace(model, config=config, outputs=outputs)
    step = EnsembleStep(inner, writes={wire: name for name, wire in private.items()})
    about = f"Runs all of {inner.name}, whichever outputs are asked for."
    outer = ensemble(model.name, about, model.inputs, model.outputs, [step], config.max_batch_size)
    outer.config.parameters.MergeFrom(config.parameters)
    return [inner, outer]


def _config(
    name: str, inputs: Sequence[Tensor], outputs: Sequence[Tensor], max_items: int
) -> Config:
    config = pb.ModelConfig(name=name, max_batch_size=max_items)
    items = () if max_items else (-1,)
    for entries, tensors in ((config.input, inputs), (config.output, outputs)):
        for tensor in tensors:
            dims = (*items, *tensor.dims)
            entries.add(name=tensor.name, data_type=data_type(tensor.datatype), dims=dims)
    for entry, tensor in zip(config.input, inputs, strict=True):
        entry.optional = tensor.optional
    return config


def _schedule(config: Config, scheduling: Scheduling) -> None:
    kind, _, gpu = scheduling.device.partition(":")
    config.instance_group.add(
        count=scheduling.instances,
        kind={"auto": "KIND_AUTO", "cpu": "KIND_CPU", "cuda": "KIND_GPU"}[kind],
        gpus=[int(gpu)] if gpu else [],
    )
    if not scheduling.max_items:
        return
    # No queue delay: a batch is whatever arrived while the last one ran, so one client never waits.
    queue = config.dynamic_batching.default_queue_policy
    queue.max_queue_size = scheduling.max_queue
    # A request's own timeout can only lower this one, so "none" is written as a very long one.
    queue.default_timeout_microseconds = math.ceil((scheduling.timeout or LONGEST_TIMEOUT) * 1e6)
    queue.allow_timeout_override = True
    if scheduling.items_at_once and scheduling.items_at_once < scheduling.max_items:
        config.dynamic_batching.preferred_batch_size.append(scheduling.items_at_once)
    for entry in config.input:
        entry.allow_ragged_batch = -1 in entry.dims
