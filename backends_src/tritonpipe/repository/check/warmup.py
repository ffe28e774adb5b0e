"""Checks the sample requests of `model_warmup`. One that fails stops the model from loading."""

from collections.abc import Iterator
from typing import Any

from tritonpipe.contract.values import quoted
from tritonpipe.repository.check.model import CheckedModel
from tritonpipe.repository.check.problem import Finding, Route, suggestion
from tritonpipe.repository.check.shapes import shapes_match


def check_warmup(model: CheckedModel) -> Iterator[Finding]:
    if model.is_ensemble:
        return
    for index, sample in enumerate(model.config.model_warmup):
        at = ("model_warmup", index)
        if sample.batch_size:
            yield from _sample(model, sample, at)
        else:
            yield Finding(at, "a warm-up with no batch_size is skipped", "set it to 1", "warning")


def _sample(model: CheckedModel, sample: Any, at: Route) -> Iterator[Finding]:
    if model.batch is not None and sample.batch_size > (most := max(model.batch, 1)):
        cause = f"the warm-up has a batch of {sample.batch_size}"
        yield Finding((*at, "batch_size"), cause, f"use at most {most}")
    inputs = {entry.name: entry for entry in model.config.input}
    for name, entry in inputs.items():
        if name not in sample.inputs and not entry.optional:
            yield Finding(at, f"the warm-up has no input {quoted(name)}", "add it")
    # A sequence model's controls and state are inputs too.
    open_ended = model.completed or model.config.HasField("sequence_batching")
    for name, given in sorted(sample.inputs.items()):
        here, label, dims = (*at, "inputs", name), f"the warm-up's {quoted(name)}", [*given.dims]
        if (entry := inputs.get(name)) is None:
            if not open_ended:
                yield Finding(here, f"{label} is no input", suggestion(name, inputs))
        elif entry.data_type not in (0, given.data_type):
            yield Finding(here, f"{label} has another data_type than the input", "use the input's")
        elif -1 in dims or (entry.dims and not shapes_match(dims, entry.dims)):
            yield Finding(here, f"{label} has dims {dims}", f"use sizes that fit {[*entry.dims]}")
        if not given.WhichOneof("input_data_type"):
            yield Finding(here, f"{label} has no data", "add zero_data: true")
        elif (file := given.input_data_file) and not (model.folder / "warmup" / file).is_file():
            yield Finding(here, f"{quoted(file)} is missing", "put it in a folder named warmup")
