"""What the console knows of a served model, from its metadata and, if readable, its config."""

import json
import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from tritonpipe.client.transport import Json
from tritonpipe.console.catalogue import read_config, steps_of
from tritonpipe.console.http import expect_kserve, request, request_json
from tritonpipe.console.target import Target, model_route
from tritonpipe.contract import tensors as t
from tritonpipe.contract.settings import AUTO
from tritonpipe.contract.settled import ASK, Settled
from tritonpipe.contract.tensors import Tensor
from tritonpipe.tasks import TASKS
from tritonpipe.tasks.task import RERANKER, PipelineKind, kind_of
from tritonpipe.tasks.text import TextTask, text_tasks

EXAMPLE_MASK = "[MASK]"
"""Stands for the model's own mask token in a task's examples."""


@dataclass(frozen=True)
class ServedModel:
    name: str
    inputs: tuple[Tensor, ...]
    """Unlike elsewhere in the package, these dims include the batch dimension."""
    outputs: tuple[Tensor, ...]
    version: str = ""
    """An empty version lets the server choose."""
    stages: tuple[str, ...] = ()
    """An ensemble's models in order, with those of inner ensembles in their place."""
    score_threshold: float | None = None
    """The pipeline's configured threshold, if a config states it."""
    task: str = ""
    """The `task` that the pipeline or one of its stages states, if it is one of ours."""
    bgr: bool = False
    """Whether the ensemble hands its pixels on as BGR."""
    settings: Mapping[str, str] = field(default_factory=dict)
    """What the configs of the model and its stages state, leaving out `auto` and empty lists."""
    settled: Settled = field(default_factory=Settled)
    """What its stages say of themselves, as far as the form needs it."""

    def __hash__(self) -> int:
        """Gradio tells by the hash that the model has changed, and `settings` has none."""
        return hash(repr(self))

    @property
    def kind(self) -> PipelineKind | None:
        return kind_of({i.name for i in self.inputs}, {o.name for o in self.outputs})

    @property
    def text_task(self) -> type[TextTask] | None:
        """The one that it states, or else the only one of its kind."""
        if not any(tensor.name == t.TEXT.name for tensor in self.inputs):
            return None
        alike = [task for task in text_tasks().values() if task.kind is self.kind]
        return text_tasks().get(self.task) or (alike[0] if len(alike) == 1 else None)

    @property
    def ranks(self) -> bool:
        """Whether the form takes one query and several documents."""
        return self.kind is RERANKER

    @property
    def route(self) -> str:
        return model_route(self.name, self.version)

    @property
    def spare_inputs(self) -> tuple[Tensor, ...]:
        """The inputs that an example omits: the optional ones, except the first if all are."""
        spare = tuple(tensor for tensor in self.inputs if tensor.optional)
        return spare[1:] if spare == self.inputs else spare

    @property
    def our_detector(self) -> bool:
        """Whether this is a tritonpipe detector, which takes threshold parameters and base64."""
        return self.score_threshold is not None or self._has_output(t.DETECTIONS)

    @property
    def takes_base64(self) -> bool:
        """Whether this is one of our pipelines, which all take a picture as base64 too."""
        return self.our_detector or self.task in TASKS

    @property
    def fastdeploy_detector(self) -> bool:
        return self._has_output(t.YOLOV5_RESULT) or self._has_output(t.PPDET_RESULT)

    @property
    def filters_classes(self) -> bool:
        """Whether the server can filter by the classes that the page shows."""
        named = not self.fastdeploy_detector or self.settled.class_names is not None
        return self.our_detector and named

    @property
    def detector(self) -> bool:
        boxes = any("box" in output.name.lower() for output in self.outputs)
        return boxes or self.our_detector or self.fastdeploy_detector

    def _has_output(self, tensor: Tensor) -> bool:
        return any(output.name == tensor.name for output in self.outputs)


def read_configs(target: Target, name: str, version: str) -> dict[str, Json]:
    """By name: the model's config, then those of its stages in order."""
    with expect_kserve(target):
        config = read_config(target, name, version)
        return {name: config, **dict(_stages(target, config, (name,)))}


def describe(
    target: Target, name: str, version: str, metadata: Json, configs: Mapping[str, Json]
) -> ServedModel:
    with expect_kserve(target):
        config = configs[name]
        optional = {item["name"] for item in config.get("input", ()) if item.get("optional")}
        inputs, outputs = (
            tuple(
                Tensor(
                    str(item["name"]),
                    str(item["datatype"]),
                    tuple(map(int, item["shape"])),
                    key == "inputs" and item["name"] in optional,
                )
                for item in metadata.get(key) or ()
            )
            for key in ("inputs", "outputs")
        )
        by_model = {model: _settings(each) for model, each in configs.items()}
        tasks = [each["task"] for each in by_model.values() if "task" in each]
        task = next((task for task in (*filter(text_tasks().get, tasks), *tasks)), "")
        # Of our stages, only the one that filters detections has a `min_width`.
        rule = next((model for model, each in by_model.items() if "min_width" in each), "")
        settings = {key: value for each in by_model.values() for key, value in each.items()}
        settled = {"iou_threshold": _number(by_model.get(rule, {}).get("iou_threshold"))}
        for model, each in by_model.items():
            if model == rule or _needs_mask_token(each):
                settled |= _ask_settled(target, model)
        if _refuses_pairs(task, settings):
            inputs = tuple(
                tensor
                for tensor in inputs
                if tensor.name != t.TEXT_PAIR.name or not tensor.optional
            )
        return ServedModel(
            name,
            inputs,
            outputs,
            version,
            tuple(configs)[1:],
            score_threshold=_number(by_model.get(rule, {}).get("score_threshold")),
            task=task,
            bgr=any(t.PIXELS_BGR.name in step["input_map"] for step in steps_of(config)),
            settings=settings,
            settled=Settled.model_validate(settled),
        )


def _refuses_pairs(task: str, settings: Mapping[str, str]) -> bool:
    """Every text pipeline declares a second text. A custom step may use one that its task can't."""
    return not text_tasks().get(task, TextTask).takes_pairs and "function" not in settings


def _needs_mask_token(settings: Mapping[str, str]) -> bool:
    """Whether this is the tokenizer of a task whose examples have a mask."""
    examples = text_tasks().get(settings.get("task", ""), TextTask).examples
    is_tokenizer = "max_text_bytes" in settings and "function" not in settings
    return is_tokenizer and EXAMPLE_MASK in examples[0]


def _ask_settled(target: Target, stage: str) -> Json:
    """Empty from a server too old to say. The stage reads no input, but Triton checks them."""
    route, inputs = model_route(stage, ""), []
    for tensor in request_json(target, route)["inputs"]:
        shape = list(map(abs, tensor["shape"]))
        zero = {"BYTES": "", "BOOL": False}.get(tensor["datatype"], 0)
        inputs.append(tensor | {"shape": shape, "data": [zero] * math.prod(shape)})
    body = json.dumps({"inputs": inputs, "parameters": {ASK: True}})
    reply = request(target, f"{route}/infer", body.encode())
    with suppress(ValueError, LookupError, TypeError):
        return dict(json.loads(json.loads(reply.body)["error"]))
    return {}


def _stages(target: Target, config: Json, ancestors: tuple[str, ...]) -> Iterator[tuple[str, Json]]:
    for step in steps_of(config):
        if (name := step["model_name"]) not in ancestors:
            inner = read_config(target, name)
            yield from list(_stages(target, inner, (*ancestors, name))) or [(name, inner)]


def _settings(config: Json) -> dict[str, str]:
    stated = {key: value.get("string_value") for key, value in config.get("parameters", {}).items()}
    return {key: value for key, value in stated.items() if value not in (AUTO, "[]")}


def _number(text: str | None) -> float | None:
    with suppress(ValueError):
        if 0 <= (number := float(text or "")) <= 1:
            return number
    return None
