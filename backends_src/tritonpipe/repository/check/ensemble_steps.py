"""Checks an ensemble's steps against the models that they call."""

from collections.abc import Iterator, Mapping
from typing import Any

from tritonpipe.contract.values import quoted
from tritonpipe.repository.check.model import CheckedModel
from tritonpipe.repository.check.problem import Finding, suggestion
from tritonpipe.repository.check.wiring import step_route
from tritonpipe.repository.dataflow import Flow
from tritonpipe.repository.reading import with_members

Models = Mapping[str, CheckedModel | None]
"""None stands for a model whose config could not be read."""


def check_members(ensemble: CheckedModel, models: Models) -> Iterator[Finding]:
    flow = Flow(ensemble.config)
    readable = {name: model for name, model in models.items() if model}
    for index, step in enumerate(flow.steps):
        name, at = step.model_name, step_route(index, "model_name")
        if name and name not in models:
            others = [other for other in models if other != ensemble.name]
            fix = suggestion(name, others, "add its folder to the repository")
            yield Finding(at, f"unknown model {quoted(name)}", fix)
        if (member := readable.get(name)) is None:
            continue
        if any(model is ensemble for model in with_members([name], readable)):
            cause = f"the ensemble contains itself, a cycle by way of {quoted(name)}"
            yield Finding(at, cause, "call another model")
            continue
        yield from _version(index, step, member)
        yield from _names(index, step, member)
        yield from _required(ensemble, flow, index, member)
        if member.batch and member.batch < (most := ensemble.config.max_batch_size):
            cause = f"max_batch_size is {most}, but {quoted(name)} takes at most {member.batch}"
            yield Finding(("max_batch_size",), cause, "lower it here, or raise it there")
    yield from _decoupling(ensemble, flow, readable)


def _version(index: int, step: Any, member: CheckedModel) -> Iterator[Finding]:
    version, name = step.model_version, quoted(member.name)
    if version == -1 or version in member.served or not member.served:
        return
    if version in member.versions:
        cause, fix = f"{name} does not serve version {version}", "name it in that version_policy"
    elif version == 0:
        cause, fix = f"{name} has no version 0, which is what no model_version means", "write 1"
    else:
        cause, fix = f"{name} has no version {version}", f"choose from {member.served}"
    yield Finding(step_route(index, "model_version"), cause, f"{fix}, or write model_version: -1")


def _names(index: int, step: Any, member: CheckedModel) -> Iterator[Finding]:
    for side in ("input", "output"):
        known = [entry.name for entry in getattr(member.config, side)]
        if member.completed and not known:
            continue
        for name, tensor in sorted(getattr(step, f"{side}_map").items()):
            if name in known:
                continue
            fix = suggestion(name, known)
            if tensor in known and tensor not in getattr(step, f"{side}_map"):
                fix = "swap key and value: the key is the model's name for the tensor"
            at = step_route(index, f"{side}_map", name)
            if member.completed:
                cause = f"{quoted(member.name)} declares no {side} {quoted(name)}"
                yield Finding(at, f"{cause}, though its backend may add it", fix, "warning")
            else:
                yield Finding(at, f"{quoted(member.name)} has no {side} {quoted(name)}", fix)


def _required(
    ensemble: CheckedModel, flow: Flow, index: int, member: CheckedModel
) -> Iterator[Finding]:
    tensors = flow.steps[index].input_map
    optional = {entry.name for entry in ensemble.config.input if entry.optional}
    for entry in member.config.input:
        label = f"input {quoted(entry.name)} of {quoted(member.name)}"
        if entry.optional or not entry.name:
            continue
        if entry.name not in tensors:
            yield Finding(step_route(index), f"{label} is not mapped", "add it to input_map")
        elif (tensor := tensors[entry.name]) in optional:
            # A client can get by with the outputs that do not need this step, if there are any.
            always = all(index in flow.upstream([out.name]) for out in ensemble.config.output)
            yield Finding(
                step_route(index, "input_map", entry.name),
                f"{quoted(tensor)} is optional, but {label} is required",
                "make both optional, or neither",
                "error" if always else "warning",
            )


def _decoupling(
    ensemble: CheckedModel, flow: Flow, models: Mapping[str, CheckedModel]
) -> Iterator[Finding]:
    """A decoupled model answers many times, so its answers can't be paired with other tensors.

    That holds for the inputs of each step, and for the outputs of the whole ensemble.
    """
    # For each tensor, the last decoupled step on its way from the request, if there is one.
    sources: dict[str, int | None] = dict.fromkeys(entry.name for entry in ensemble.config.input)
    for index in flow.in_order():
        step = flow.steps[index]
        streams = {sources.get(tensor) for tensor in step.input_map.values()}
        if len(streams) > 1:
            cause = "this step mixes a decoupled model's outputs with tensors from elsewhere"
            yield Finding(step_route(index), cause, "pass them all through that model")
        source = index if _is_decoupled(step.model_name, models) else next(iter(streams), None)
        sources |= dict.fromkeys(step.output_map.values(), source)

    def origin(tensor: str) -> str:
        if (source := sources[tensor]) is None:
            return "no decoupled model"
        return f"the decoupled {quoted(flow.steps[source].model_name)} of step {source + 1}"

    outputs = [(i, out.name) for i, out in enumerate(ensemble.config.output) if out.name in sources]
    for index, name in outputs:
        if sources[name] != sources[first := outputs[0][1]]:
            cause = (
                f"output {quoted(name)} comes from {origin(name)}, "
                f"but {quoted(first)} from {origin(first)}"
            )
            fix = "pass all outputs through the same decoupled step, or split the ensemble"
            yield Finding(("output", index), cause, fix)
    if ensemble.config.response_cache.enable and any(s is not None for s in sources.values()):
        cause = "an ensemble with a decoupled member can't use the response cache"
        yield Finding(("response_cache",), cause, "remove response_cache")


def _is_decoupled(name: str, models: Mapping[str, CheckedModel]) -> bool:
    """Triton takes an ensemble for decoupled if a member is, whatever its own config says."""
    return any(
        model.config.model_transaction_policy.decoupled and not model.members
        for model in with_members([name], models)
    )
