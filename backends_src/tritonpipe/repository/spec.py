"""What `pipelines.yaml` may say. A pipeline takes its stages' settings, and those below."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from tritonpipe.contract.settings import (
    Channels,
    ClassifierSettings,
    DetectorNetwork,
    FunctionName,
    Listed,
    PostprocessSettings,
    PreprocessSettings,
    Settings,
    TextTask,
    TokenizerSettings,
)
from tritonpipe.contract.tensors import Tensor
from tritonpipe.contract.values import AnyCase, Count, matching
from tritonpipe.models.sources import TORCHVISION

Name = Annotated[
    str, matching(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}", "ASCII letters, digits, `_`, `.` and `-`")
]
Device = Annotated[
    str, matching(r"auto|cpu|cuda(:[0-9]{1,3})?", "auto, cpu, cuda or cuda:N"), AnyCase
]
Datatype = Annotated[
    Literal["BOOL", "UINT8", "INT8", "INT16", "INT32", "INT64", "FP16", "FP32", "FP64", "BYTES"],
    BeforeValidator(lambda name: str(name).upper().removeprefix("TYPE_").replace("FLOAT", "FP")),
]


def _dim(size: int) -> int:
    if size != -1 and not 0 < size < 2**31:
        raise ValueError("expected a positive size, or -1 for any")
    return size


class DeclaredTensor(Settings):
    name: Annotated[str, matching(r"[\w./:-]+", "letters, digits and `_ . / : -`")]
    type: Datatype = "FP32"
    dims: Annotated[tuple[Annotated[int, AfterValidator(_dim)], ...], Field(min_length=1), Listed]
    """Without the batch dimension; -1 for any size."""

    def tensor(self) -> Tensor:
        return Tensor(self.name, self.type, self.dims)


def _by_name(value: Any) -> Any:
    """`boxes: {dims: [10, 4]}` is as good as `- {name: boxes, dims: [10, 4]}`."""
    if isinstance(value, dict) and all(isinstance(rest, dict) for rest in value.values()):
        return [{"name": name, **rest} for name, rest in value.items()]
    return value


def _distinct(tensors: tuple[DeclaredTensor, ...]) -> tuple[DeclaredTensor, ...]:
    if len({tensor.name for tensor in tensors}) < len(tensors):
        raise ValueError("expected each name once")
    return tensors


Declared = Annotated[
    tuple[DeclaredTensor, ...], BeforeValidator(_by_name), AfterValidator(_distinct)
]


class Serving(Settings):
    device: Device = "auto"
    """Where the network runs; auto takes every GPU, or else the CPU."""
    instances: Count = 1
    """Copies of the network on each device."""
    max_queue: Count = 1024
    """The most requests that wait at one stage; more are refused with 503."""


class DetectionPipeline(Serving, PreprocessSettings, PostprocessSettings, DetectorNetwork):
    task: Annotated[Literal["detection"], AnyCase]
    max_items: Count = 64
    """The most pictures in one request."""
    max_queue: Count = 256
    """The most requests that wait at one stage; more are refused with 503."""
    parser: FunctionName | None = None
    """With head: raw, the function that reads the outputs: file.py:function or module:function."""
    outputs: Declared = ()
    """With head: raw, the network's outputs, each with name, type and dims."""
    fastdeploy: Annotated[tuple[Name, ...], Field(max_length=2), Listed] = ()
    """Names for FastDeploy's yolov5 interface and its ppdet interface."""
    fastdeploy_channels: Channels = "rgb"
    """The channel order in which FastDeploy's clients send pixels."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.head == "raw" and not (self.parser and self.outputs):
            raise ValueError("head: raw needs a parser, and the outputs that it is given")
        if self.head != "raw" and (self.parser or self.outputs):
            raise ValueError("parser and outputs go with head: raw")
        if self.weights and not self.model.startswith(TORCHVISION):
            raise ValueError(f"weights goes with a {TORCHVISION}NAME model")
        return self


class TextPipeline(Serving, TokenizerSettings, ClassifierSettings):
    task: Annotated[TextTask, AnyCase]
    """What the model does with a text."""
    max_items: Count = 256
    """The most texts in one request."""


class CombinedPipeline(Settings):
    combine: Annotated[tuple[Name, ...], Field(min_length=2), Listed]
    """Pipelines to run side by side on one request."""


Pipeline = DetectionPipeline | TextPipeline | CombinedPipeline

TASKS: dict[str, type[Pipeline]] = {
    "detection": DetectionPipeline,
    **dict.fromkeys(get_args(TextTask), TextPipeline),
}


@dataclass(frozen=True)
class Spec:
    pipelines: dict[str, Pipeline]
    folder: Path
    """Where its relative paths start."""
    places: dict[str, str]
    """Each pipeline's `file:line`, for messages."""
