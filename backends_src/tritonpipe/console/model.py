"""What the console knows of a served model, from its metadata and, if readable, its config."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from tritonpipe.client.transport import Json
from tritonpipe.console.http import expect_kserve, request_json
from tritonpipe.console.target import Target, model_route
from tritonpipe.contract import tensors as t
from tritonpipe.contract.tensors import Tensor
from tritonpipe.errors import ServerError
from tritonpipe.tasks import TASKS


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
    iou_threshold: float | None = None
    task: str = ""
    """The `task` that the pipeline or one of its stages states, if it is one of ours."""
    bgr: bool = False
    """Whether the ensemble hands its pixels on as BGR."""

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
    def detector(self) -> bool:
        boxes = any("box" in output.name.lower() for output in self.outputs)
        return boxes or self.our_detector or self.fastdeploy_detector

    def _has_output(self, tensor: Tensor) -> bool:
        return any(output.name == tensor.name for output in self.outputs)


def describe(target: Target, name: str, version: str, metadata: Json) -> ServedModel:
    with expect_kserve(target):
        config = _config(target, name, version)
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
        stages = dict(_stages(target, config, (name,)))
        settings = [_settings(each) for each in (config, *stages.values())]
        # Of our stages, only the one that filters detections has a `min_width`.
        rule = next((each for each in settings if "min_width" in each), {})
        return ServedModel(
            name,
            inputs,
            outputs,
            version,
            tuple(stages),
            score_threshold=_number(rule.get("score_threshold")),
            iou_threshold=_number(rule.get("iou_threshold")),
            task=next((each["task"] for each in settings if "task" in each), ""),
            bgr=any(t.PIXELS_BGR.name in step["input_map"] for step in _steps(config)),
        )


def _config(target: Target, name: str, version: str = "") -> Json:
    with suppress(ServerError):  # The config route is a Triton extension, and may be restricted.
        return request_json(target, f"{model_route(name, version)}/config")
    return {}


def _steps(config: Json) -> list[Json]:
    return list(config.get("ensemble_scheduling", {}).get("step", ()))


def _stages(target: Target, config: Json, ancestors: tuple[str, ...]) -> Iterator[tuple[str, Json]]:
    for step in _steps(config):
        if (name := step["model_name"]) not in ancestors:
            inner = _config(target, name)
            yield from list(_stages(target, inner, (*ancestors, name))) or [(name, inner)]


def _settings(config: Json) -> dict[str, str]:
    return {key: value.get("string_value") for key, value in config.get("parameters", {}).items()}


def _number(text: str | None) -> float | None:
    with suppress(ValueError):
        if 0 <= (number := float(text or "")) <= 1:
            return number
    return None
