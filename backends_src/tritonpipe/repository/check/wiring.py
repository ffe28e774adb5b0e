"""Checks an ensemble by itself: its fields, and the flow of its tensors from inputs to outputs."""

from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from typing import Any

from tritonpipe.contract.values import quoted
from tritonpipe.repository.check.model import ENSEMBLE, CheckedModel
from tritonpipe.repository.check.problem import Finding, Route, suggestion
from tritonpipe.repository.dataflow import Flow

_NOT_FOR_ENSEMBLES = (
    *("backend", "instance_group", "optimization", "model_warmup"),
    *("dynamic_batching", "sequence_batching"),
)


def step_route(index: int, *rest: str) -> Route:
    return ("ensemble_scheduling", "step", index, *rest)


def check_wiring(model: CheckedModel) -> Iterator[Finding]:
    if not model.is_ensemble:
        return
    config, flow = model.config, Flow(model.config)
    if config.platform != ENSEMBLE:
        yield Finding(("platform",), "it has steps, but is no ensemble", 'set platform: "ensemble"')
    for field, _ in config.ListFields():
        if field.name in _NOT_FOR_ENSEMBLES:
            cause = f"an ensemble may not have {field.name}"
            yield Finding((field.name,), cause, "remove it, or set it on the members")
    if not flow.steps:
        at = ("ensemble_scheduling",)
        yield Finding(at, "the ensemble has no steps", "list them in ensemble_scheduling")
        return
    for index, step in enumerate(flow.steps):
        for name in ("model_name", "input_map", "output_map"):
            if not getattr(step, name):
                yield Finding(step_route(index, name), f"a step has no {name}", "add it")
    yield from _producers(config, flow)
    yield from _readers(config, flow)
    yield from _cycles(flow)


def _producers(config: Any, flow: Flow) -> Iterator[Finding]:
    inputs = [entry.name for entry in config.input]
    for tensor, ports in flow.writers.items():
        first = "the request" if tensor in inputs else quoted(flow.steps[ports[0].step].model_name)
        for port in ports[tensor not in inputs :]:
            cause = f"tensor {quoted(tensor)} is produced twice: here, and by {first}"
            yield Finding(step_route(port.step, "output_map", port.name), cause, "rename one")
    produced = [*inputs, *flow.writers]
    for tensor, ports in flow.readers.items():
        if tensor not in produced:
            fix = suggestion(tensor, produced, "add it to an output_map, or to the inputs")
            at = step_route(ports[0].step, "input_map", ports[0].name)
            yield Finding(at, f"tensor {quoted(tensor)} is never produced", fix)
    for index, entry in enumerate(config.output):
        if entry.name and entry.name not in produced:
            fix = suggestion(entry.name, flow.writers, "add it to a step's output_map")
            yield Finding(("output", index), f"output {quoted(entry.name)} is never produced", fix)


def _readers(config: Any, flow: Flow) -> Iterator[Finding]:
    for index, entry in enumerate(config.input):
        if entry.name and entry.name not in flow.readers:
            fix = "add it to a step's input_map, or remove it"
            yield Finding(("input", index), f"input {quoted(entry.name)} is never used", fix)
    outputs = [entry.name for entry in config.output]
    for tensor, [port, *_] in flow.writers.items():
        if tensor not in flow.readers and tensor not in outputs:
            fix = "remove it from output_map, or read it in a step or as an output"
            at = step_route(port.step, "output_map", port.name)
            yield Finding(at, f"tensor {quoted(tensor)} is never used", fix)


def check_pruning(model: CheckedModel) -> Iterator[Finding]:
    """Warn if asking for one output deadlocks Triton.

    Only for an ensemble that clients call: a nested one is always asked for all its mapped outputs.
    """
    flow, names = Flow(model.config), [entry.name for entry in model.config.output]
    for index, name in enumerate(names):
        if flow.steps and flow.stalls(names, [name]):
            cause = f"Triton 2.51 fails a request for {quoted(name)} alone, with a deadlock error"
            fix = "make this ensemble the one step of another"
            yield Finding(("output", index), cause, fix, "warning")
            return


def _cycles(flow: Flow) -> Iterator[Finding]:
    needs = {index: flow.needs(index) for index in range(len(flow.steps))}
    while True:
        try:
            TopologicalSorter(needs).prepare()
            return
        except CycleError as error:
            cycle = error.args[1]
        names = " -> ".join(flow.steps[index].model_name for index in cycle)
        cause = f"the steps form a cycle, so none of them can start: {names}"
        yield Finding(step_route(min(cycle)), cause, "let one read an earlier tensor")
        needs |= {index: set() for index in cycle}
