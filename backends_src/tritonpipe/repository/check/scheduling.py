"""Checks how requests reach a model: batchers, instances and the cache."""

from collections.abc import Iterator
from typing import Any

from tritonpipe.contract.values import quoted
from tritonpipe.repository.check.model import CheckedModel
from tritonpipe.repository.check.problem import Finding, Route, suggestion
from tritonpipe.repository.protobuf import pb

_DYNAMIC, _SEQUENCE = "dynamic_batching", "sequence_batching"
_Group, _Control = pb.ModelInstanceGroup, pb.ModelSequenceBatching.Control


def check_scheduling(model: CheckedModel) -> Iterator[Finding]:
    config = model.config
    if config.max_batch_size < 0:
        cause = f"max_batch_size is {config.max_batch_size}"
        yield Finding(("max_batch_size",), cause, "use 0 for no batching, or a positive size")
    if model.is_ensemble:
        return
    if config.HasField(_DYNAMIC):
        yield from _dynamic(model)
        yield from _priorities(config.dynamic_batching)
    yield from _sequence(model)
    yield from _instances(model)
    yield from _batch_tensors(model)
    stateful = config.HasField(_SEQUENCE) or config.model_transaction_policy.decoupled
    if stateful and config.response_cache.enable:
        cause = "a decoupled or sequence model can't use the response cache"
        yield Finding(("response_cache",), cause, "remove response_cache")


def _preferred(model: CheckedModel, batcher: Any, at: Route) -> Iterator[Finding]:
    # Triton checks these against the config as it is written, before any backend completes it.
    most = model.config.max_batch_size
    for size in batcher.preferred_batch_size:
        if not 0 < size <= most:
            cause = f"the preferred batch size {size} is not from 1 to max_batch_size, {most}"
            yield Finding((*at, "preferred_batch_size"), cause, "change one of them")


def _dynamic(model: CheckedModel) -> Iterator[Finding]:
    yield from _preferred(model, model.config.dynamic_batching, (_DYNAMIC,))
    if model.batch in (0, 1):
        cause = f"dynamic_batching forms no batch, since max_batch_size is {model.batch}"
        if not (model.batch and model.config.dynamic_batching.HasField("default_queue_policy")):
            yield Finding((_DYNAMIC,), cause, "raise max_batch_size above 1", "warning")
        return
    for index, entry in enumerate(model.config.input):
        if -1 in entry.dims and not entry.allow_ragged_batch:
            cause = f"only requests whose {quoted(entry.name)} has the same shape share a batch"
            fix = "set allow_ragged_batch if the model can take it, or pad to a few shapes"
            yield Finding(("input", index), cause, fix, "warning")


def _priorities(batcher: Any) -> Iterator[Finding]:
    levels, policies = batcher.priority_levels, batcher.priority_queue_policy
    if levels and not 1 <= batcher.default_priority_level <= levels:
        cause = f"default_priority_level is {batcher.default_priority_level}"
        yield Finding((_DYNAMIC, "default_priority_level"), cause, f"set it from 1 to {levels}")
    for level in policies:
        if levels and not 1 <= level <= levels:
            at = (_DYNAMIC, "priority_queue_policy", level)
            yield Finding(at, f"there is no priority {level}", f"use one from 1 to {levels}")
    delays = any(
        policy.default_timeout_microseconds and policy.timeout_action == policy.DELAY
        for policy in (batcher.default_queue_policy, *policies.values())
    )
    if batcher.preserve_ordering and (levels > 1 or delays):
        other = "several priority_levels" if levels > 1 else "timeout_action: DELAY"
        cause = f"preserve_ordering can't go with {other}"
        yield Finding((_DYNAMIC, "preserve_ordering"), cause, "keep one of them")


def _sequence(model: CheckedModel) -> Iterator[Finding]:
    batcher = model.config.sequence_batching
    seen: set[str | int] = set()
    yield from _preferred(model, batcher.oldest, (_SEQUENCE, "oldest"))
    if not 0 <= batcher.direct.minimum_slot_utilization <= 1:
        cause = "minimum_slot_utilization is out of range"
        yield Finding((_SEQUENCE, "direct"), cause, "set it from 0 to 1")
    for index, entry in enumerate(batcher.control_input):
        at = (_SEQUENCE, "control_input", index)
        if not entry.name or entry.name in seen or seen & {c.kind for c in entry.control}:
            yield Finding(at, "a control has no name, or is there twice", "name each kind once")
        seen |= {entry.name, *(control.kind for control in entry.control)}
        for control in entry.control:
            lists = (control.int32_false_true, control.fp32_false_true, control.bool_false_true)
            sizes = [len(values) for values in lists if values]
            if control.kind != _Control.CONTROL_SEQUENCE_CORRID and sizes != [2]:
                cause = f"control {quoted(entry.name)} needs two values of one type"
                yield Finding(at, cause, "write, say, int32_false_true: [0, 1]")
            elif control.kind == _Control.CONTROL_SEQUENCE_CORRID and not control.data_type:
                cause = f"control {quoted(entry.name)} has no data_type"
                yield Finding(at, cause, "add one, such as TYPE_UINT64")


def _instances(model: CheckedModel) -> Iterator[Finding]:
    for index, group in enumerate(model.config.instance_group):
        at = ("instance_group", index)
        if group.gpus and group.kind in (_Group.KIND_CPU, _Group.KIND_MODEL):
            cause = f"a {_Group.Kind.Name(group.kind)} group has gpus"
            yield Finding((*at, "gpus"), cause, "remove them, or use KIND_GPU")
        if group.profile and model.backend != "tensorrt":
            yield Finding((*at, "profile"), "profile is for TensorRT models only", "remove it")


def _batch_tensors(model: CheckedModel) -> Iterator[Finding]:
    inputs = [entry.name for entry in model.config.input]
    for side in ("batch_input", "batch_output"):
        for index, entry in enumerate(getattr(model.config, side)):
            if len(entry.source_input) != 1:
                yield Finding((side, index), f"a {side} needs one source_input", "name an input")
            elif (name := entry.source_input[0]) not in inputs and not model.completed:
                cause = f"unknown source_input {quoted(name)}"
                yield Finding((side, index, "source_input"), cause, suggestion(name, inputs))
            if side == "batch_input" and entry.data_type not in (pb.TYPE_INT32, pb.TYPE_FP32):
                cause, fix = "a batch_input has the wrong type", "use TYPE_INT32 or TYPE_FP32"
                yield Finding((side, index, "data_type"), cause, fix)
