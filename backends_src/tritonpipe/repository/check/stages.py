"""What our own stages would refuse when they load, or fail on at every request."""

import re
from collections.abc import Iterator

from pydantic import ValidationError

from tritonpipe.contract import tensors
from tritonpipe.contract.settings import AUTO, Settings, StepSettings, TextModel
from tritonpipe.contract.values import explain, quoted
from tritonpipe.errors import TritonpipeError
from tritonpipe.repository.check.model import CheckedModel
from tritonpipe.repository.check.problem import Finding, suggestion
from tritonpipe.repository.protobuf import data_type, pb
from tritonpipe.repository.reading import settings_type
from tritonpipe.repository.user_files import copy_function, copy_labels
from tritonpipe.tasks import TASKS
from tritonpipe.tasks.text import text_tasks

_TENSORS = (*tensors.SHARED, *(tensor for task in TASKS.values() for tensor in task.own_tensors))
_TYPES = {tensor.name: tensor.datatype for tensor in _TENSORS}
# Here the user names the tensors.
_FREE = {("raw_network", "output"), ("parser", "input"), ("step", "input"), ("step", "output")}
# These have a tensor `tritonpipe.NAME.ENTRY` for each entry of `crops`.
_CASCADE = ("cascade_crops", "cascade_attributes")
_ENTRY_SUFFIX = re.compile(r"^(tritonpipe\.\w+)\..+")
_FILES = {"labels": copy_labels, "parser": copy_function, "function": copy_function}


def check_stage(model: CheckedModel) -> Iterator[Finding]:
    if model.stage:
        yield from _parameters(model, model.stage)
        yield from _tensors(model, model.stage)


def _parameters(model: CheckedModel, stage: str) -> Iterator[Finding]:
    kind = settings_type(stage, model.parameters)
    # Triton's Python backend has parameters of its own, all in capitals.
    given = {k: v for k, v in model.parameters.items() if v != AUTO and not k.isupper()}
    try:
        yield from _step_tensors(model, kind.model_validate(given))
    except ValidationError as error:
        for key, problem in {str([*p["loc"], ""][0]): p for p in error.errors()[::-1]}.items():
            given.pop(key, None)
            if problem["type"] == "extra_forbidden":
                cause, fix = f"unknown parameter {quoted(key)}", suggestion(key, kind.model_fields)
            else:
                cause, fix = f"parameter {key}: {explain(problem)}", "correct it"
            yield Finding(
                ("parameters", key), cause, "add it" if key not in model.parameters else fix
            )
    tasks = text_tasks() if issubclass(kind, TextModel) else TASKS
    if "task" in given and given["task"].lower() not in tasks:
        cause = f"parameter task: expected one of {', '.join(tasks)}, got {quoted(given['task'])}"
        yield Finding(("parameters", "task"), cause, suggestion(given["task"], tasks))
    for key in given.keys() & _FILES:
        try:
            _FILES[key](given[key], model.folder)
        except TritonpipeError as error:
            fix = "a file is named from the model's folder"
            yield Finding(("parameters", key), f"parameter {key}: {error}", fix)


def _step_tensors(model: CheckedModel, settings: Settings) -> Iterator[Finding]:
    if isinstance(settings, StepSettings):
        for side, names in (("input", settings.inputs), ("output", settings.outputs)):
            declared = [entry.name for entry in getattr(model.config, side)]
            for name in sorted({*names} - {*declared}):
                cause = f"the step has no {side} {quoted(name)}"
                yield Finding(("parameters", f"{side}s"), cause, suggestion(name, declared))


def _tensors(model: CheckedModel, stage: str) -> Iterator[Finding]:
    for side in ("input", "output"):
        for index, entry in enumerate(getattr(model.config, side)):
            if (stage, side) in _FREE or not entry.data_type:
                continue
            name = _ENTRY_SUFFIX.sub(r"\1", entry.name) if stage in _CASCADE else entry.name
            if name not in _TYPES:
                cause = f"the {stage} stage has no {side} {quoted(entry.name)}"
                fix = suggestion(entry.name, _TYPES, "remove it; an ensemble's maps can rename")
                yield Finding((side, index), cause, fix)
            elif entry.data_type != (code := data_type(_TYPES[name])):
                cause = f"the {stage} stage's {entry.name} is {pb.DataType.Name(code)}"
                yield Finding((side, index, "data_type"), cause, "declare it so")
