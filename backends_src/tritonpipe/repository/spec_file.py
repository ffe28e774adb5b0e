"""Loads `pipelines.yaml`, and reports all its mistakes at once, each with its line."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError
from pydantic_core import ErrorDetails

from tritonpipe.contract.settings import AUTO
from tritonpipe.contract.values import explain, quoted, unknown
from tritonpipe.errors import ConfigError
from tritonpipe.repository.spec import (
    CombinedPipeline,
    CropEntry,
    CustomStep,
    DeclaredTensor,
    DetectionPipeline,
    ImagePipeline,
    Name,
    Pipeline,
    Spec,
    StepOutput,
    lower_keys,
    pipeline_type,
)
from tritonpipe.repository.yaml_file import Route, YamlFile
from tritonpipe.tasks import TASKS

DEFAULT_NAME = Path("pipelines.yaml")
STARTER = Path(__file__).with_name("starter.yaml")
VERSION = 1


def find_spec(path: Path | None) -> Spec:
    """The spec at `path`; with none, the current folder's, or else the built-in one."""
    if path and path.is_dir():
        path /= DEFAULT_NAME
    return load_spec(path or (DEFAULT_NAME if DEFAULT_NAME.exists() else STARTER))


def load_spec(path: Path) -> Spec:
    reader = _SpecReader(YamlFile(path))
    pipelines = reader.pipelines()
    if reader.problems:
        raise ConfigError("\n".join(reader.problems))
    places = {name: reader.file.place(("pipelines", name)) for name in pipelines}
    class_places = {
        (name, entry): reader.file.place(("pipelines", name, "crops", entry, "classes"))
        for name, entry, _ in _crop_entries(pipelines)
    }
    return Spec(pipelines, path.absolute().parent, places, class_places)


class _SpecReader:
    def __init__(self, file: YamlFile) -> None:
        self.file = file
        self.problems: list[str] = []

    def pipelines(self) -> dict[str, Pipeline]:
        top = _keys(self.file.data)
        for key in top:
            if key not in ("version", "pipelines"):
                self._report((key,), unknown("key", key, ("version", "pipelines")))
        if top.get("version", str(VERSION)) not in (str(VERSION), str(float(VERSION))):
            self._report(("version",), f"expected version {VERSION}, got {quoted(top['version'])}")
            return {}
        entries = top.get("pipelines")
        if not entries or not isinstance(entries, dict):
            self._report(("pipelines",), "expected `pipelines:`, with named pipelines under it")
            return {}
        read = {name: self._pipeline(name, _keys(keys)) for name, keys in entries.items()}
        for name, entry, rule in _crop_entries(read):
            if problem := _crop_target_problem(rule.pipeline, read):
                route = ("pipelines", name, "crops", entry, "pipeline")
                self._report(route, f"crops.{entry}: {problem}")
        return {name: pipeline for name, pipeline in read.items() if pipeline}

    def _pipeline(self, name: str, keys: dict[str, Any]) -> Pipeline | None:
        route = ("pipelines", name)
        try:
            TypeAdapter(Name).validate_python(name)
        except ValidationError as error:
            self._report(route, f"pipeline name: {explain(error.errors()[0])}")
        task = str(keys.get("task", "")).lower()
        if "combine" not in keys and task not in TASKS:
            problem = unknown("task", task, TASKS) if task else f"{name} needs `task` or `combine`"
            self._report((*route, "task"), f"{problem} (the tasks are {', '.join(TASKS)})")
            return None
        kind = CombinedPipeline if "combine" in keys else pipeline_type(task)
        try:
            return kind.model_validate(_without_auto(kind, keys))
        except ValidationError as error:
            # A list with one bad entry is also reported as too short; the first finding is enough.
            first = {problem["loc"][:1]: problem for problem in reversed(error.errors())}
            for problem in reversed(first.values()):
                self._report((*route, *problem["loc"]), _message(name, kind, problem))
            return None

    def _report(self, route: Route, message: str) -> None:
        self.problems.append(f"{self.file.place(route)}: {message}")


def _crop_entries(pipelines: Mapping[str, Pipeline | None]) -> Iterator[tuple[str, str, CropEntry]]:
    """Each with its pipeline's name and its own."""
    for name, pipeline in pipelines.items():
        if isinstance(pipeline, DetectionPipeline):
            yield from ((name, entry, rule) for entry, rule in pipeline.crops.items())


def _crop_target_problem(name: str, pipelines: Mapping[str, Pipeline | None]) -> str | None:
    if name not in pipelines:
        return unknown("pipeline", name, pipelines)
    if (target := pipelines[name]) is None:  # Its own mistakes have been reported.
        return None
    if not isinstance(target, ImagePipeline):
        its = "combines others" if isinstance(target, CombinedPipeline) else f"is {target.task}"
        return f"expected an image-classification or image-embedding pipeline, but {name} {its}"
    # Crops go straight to the network. That changes nothing for a step that only adds outputs.
    results = {tensor.name for tensor in TASKS[target.task].outputs}
    replacing = (
        step
        for step in target.after
        if not step.outputs or results & {output.name.upper() for output in step.outputs}
    )
    if step := next(iter((*target.before, *replacing)), None):
        return (
            f"crops can't go through {name}'s custom step {step.function}, which changes its "
            "answers; name a pipeline without it, and change attributes in an `after` step here"
        )
    return None


def _keys(value: Any) -> dict[str, Any]:
    keys: dict[str, Any] = lower_keys(value) if isinstance(value, dict) else {}
    return keys


def _without_auto(kind: type[Pipeline], keys: dict[str, Any]) -> dict[str, Any]:
    """`auto` leaves a setting to the model, as it does in a config."""
    open_keys = [key for key, field in kind.model_fields.items() if field.default is None]
    return {k: v for k, v in keys.items() if k not in open_keys or str(v).lower() != AUTO}


def _message(name: str, kind: type[Pipeline], problem: ErrorDetails) -> str:
    keys = [step for step in problem["loc"] if isinstance(step, str) and step != "[key]"]
    if problem["type"] == "extra_forbidden":
        inner = DeclaredTensor if keys[0] == "outputs" else CustomStep
        deepest = CropEntry if keys[0] == "crops" else StepOutput
        owner = {1: kind, 2: inner}.get(len(keys), deepest)
        # Settings that most specs use win a tie.
        known = sorted(owner.model_fields, key=lambda key: key != "score_threshold")
        return unknown("key", keys[-1], known)
    return f"{'.'.join(keys) or name}: {explain(problem)}"
