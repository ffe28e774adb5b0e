"""A model as the page needs to know it: from its metadata, and its config where that is open."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from tritonpipe.client.transport import Json
from tritonpipe.console.http import ask_json, understanding
from tritonpipe.console.target import Target, model_route
from tritonpipe.contract import tensors as t
from tritonpipe.contract.tensors import Tensor
from tritonpipe.errors import ServerError


@dataclass(frozen=True)
class ServedModel:
    name: str
    inputs: tuple[Tensor, ...]
    """Unlike elsewhere, their dims include the batch."""
    outputs: tuple[Tensor, ...]
    version: str = ""
    """Empty leaves the choice to the server."""
    stages: tuple[str, ...] = ()
    """An ensemble's models in order, with those of inner ensembles in their place."""
    score_threshold: float | None = None
    """The pipeline's own, where a config states it."""
    iou_threshold: float | None = None
    text_task: str = ""
    """As one of our tokenizers states it."""
    bgr: bool = False
    """Whether the ensemble hands its pixels on as BGR."""

    @property
    def route(self) -> str:
        return model_route(self.name, self.version)

    @property
    def spare_inputs(self) -> tuple[Tensor, ...]:
        """Those that an example leaves out: the optional ones, less the first if all are."""
        spare = tuple(tensor for tensor in self.inputs if tensor.optional)
        return spare[1:] if spare == self.inputs else spare

    @property
    def our_detector(self) -> bool:
        """Such a model takes thresholds as request parameters, and pictures as base64."""
        return self.score_threshold is not None or self._gives(t.DETECTIONS)

    @property
    def fastdeploy_detector(self) -> bool:
        return self._gives(t.YOLOV5_RESULT) or self._gives(t.PPDET_RESULT)

    @property
    def detector(self) -> bool:
        boxes = any("box" in output.name.lower() for output in self.outputs)
        return boxes or self.our_detector or self.fastdeploy_detector

    def _gives(self, tensor: Tensor) -> bool:
        return any(output.name == tensor.name for output in self.outputs)


def describe(target: Target, name: str, version: str, metadata: Json) -> ServedModel:
    with understanding(target):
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
            text_task=next((each["task"] for each in settings if "task" in each), ""),
            bgr=any(t.PIXELS_BGR.name in step["input_map"] for step in _steps(config)),
        )


def _config(target: Target, name: str, version: str = "") -> Json:
    with suppress(ServerError):  # The route is Triton's own, and may be restricted.
        return ask_json(target, f"{model_route(name, version)}/config")
    return {}


def _steps(config: Json) -> list[Json]:
    return list(config.get("ensemble_scheduling", {}).get("step", ()))


def _stages(target: Target, config: Json, above: tuple[str, ...]) -> Iterator[tuple[str, Json]]:
    for step in _steps(config):
        if (name := step["model_name"]) not in above:
            inner = _config(target, name)
            yield from list(_stages(target, inner, (*above, name))) or [(name, inner)]


def _settings(config: Json) -> dict[str, str]:
    return {key: value.get("string_value") for key, value in config.get("parameters", {}).items()}


def _number(text: str | None) -> float | None:
    with suppress(ValueError):
        if 0 <= (number := float(text or "")) <= 1:
            return number
    return None
