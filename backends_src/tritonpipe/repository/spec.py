"""What `pipelines.yaml` may say. A pipeline takes its stages' settings, and those below."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, create_model, model_validator

from tritonpipe.contract.settings import (
    Channels,
    ClassifierSettings,
    CropLimits,
    CropRule,
    DetectorNetwork,
    FunctionName,
    ImageClassifierSettings,
    ImageCropSettings,
    ImageEmbedderSettings,
    ImageLabelSettings,
    Listed,
    PostprocessSettings,
    PreprocessSettings,
    Settings,
    Timeout,
    TokenizerSettings,
)
from tritonpipe.contract.tensors import IMAGE, PREPROCESSED, Tensor
from tritonpipe.contract.values import AnyCase, Count, matching
from tritonpipe.models.sources import TORCHVISION
from tritonpipe.tasks import TASKS
from tritonpipe.tasks.task import DETECTOR, IMAGE_CLASSIFIER, IMAGE_EMBEDDER, PipelineKind
from tritonpipe.tasks.text import TextTask, text_task, text_tasks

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


TensorName = Annotated[str, matching(r"[\w./:-]+", "letters, digits and `_ . / : -`")]
Dim = Annotated[int, AfterValidator(_dim)]


def lower_keys(value: Any) -> Any:
    """A mapping's keys in lower case, less those that were left empty."""
    if not isinstance(value, dict):
        return value
    return {key.lower(): item for key, item in value.items() if item is not None}


def _short_for(key: str) -> Callable[[Any], Any]:
    """Lets text stand for a mapping that has just this key."""
    return lambda value: {key: value} if isinstance(value, str) else lower_keys(value)


def _by_name(value: Any) -> Any:
    """`boxes: {dims: [10, 4]}` is as good as `- {name: boxes, dims: [10, 4]}`."""
    if isinstance(value, dict) and not isinstance(lower_keys(value).get("name"), str):
        typed = _short_for("type")
        rests = {name: typed(rest or {}) for name, rest in value.items()}
        return [
            {"name": n, **rest} if isinstance(rest, dict) else rest for n, rest in rests.items()
        ]
    return value if isinstance(value, list | tuple) else [value]


class DeclaredTensor(Settings):
    name: TensorName
    """As the network calls it."""
    type: Datatype = "FP32"
    """The type of its values."""
    dims: Annotated[tuple[Dim, ...], Field(min_length=1), Listed]
    """Without the batch dimension; -1 for any size."""

    def tensor(self) -> Tensor:
        return Tensor(self.name, self.type, self.dims)


def _distinct(tensors: tuple[DeclaredTensor, ...]) -> tuple[DeclaredTensor, ...]:
    if len({tensor.name for tensor in tensors}) < len(tensors):
        raise ValueError("expected each name once")
    if taken := {tensor.name for tensor in tensors} & {t.name for t in (IMAGE, *PREPROCESSED)}:
        raise ValueError(f"{min(taken)} is the name of one of the pipeline's own tensors")
    return tensors


Declared = Annotated[
    tuple[Annotated[DeclaredTensor, BeforeValidator(lower_keys)], ...],
    BeforeValidator(_by_name, json_schema_input_type=list[DeclaredTensor] | dict[str, Any]),
    AfterValidator(_distinct),
]


class StepOutput(Settings):
    name: TensorName
    """A tensor that the step replaces, or a new output of the pipeline."""
    type: Datatype | None = None
    """The type of a new output's values."""
    dims: Annotated[tuple[Dim, ...], Listed] = ()
    """A new output's shape for one item, by default [1]; -1 for any size."""


StepOutputs = Annotated[
    tuple[Annotated[StepOutput, BeforeValidator(_short_for("name"))], ...],
    BeforeValidator(_by_name, json_schema_input_type=list[StepOutput | str] | dict[str, Any]),
]


class CustomStep(Settings):
    function: FunctionName
    """file.py:function or module:function."""
    name: Name | None = None
    """Its model is PIPELINE_NAME; by default NAME is the function's."""
    inputs: Annotated[tuple[TensorName, ...], Listed] = ()
    """The tensors that it is called with; by default those that its parameters are named after."""
    outputs: StepOutputs = ()
    """The tensors that it returns; by default it replaces its only input."""
    options: dict[str, Any] = Field({})
    """Keyword arguments for the function."""
    instances: Count = 1
    """Processes that run it."""

    @property
    def model_suffix(self) -> str:
        return self.name or self.function.rpartition(":")[2]

    @model_validator(mode="after")
    def _named(self) -> Self:
        if not self.model_suffix.isascii():
            raise ValueError("give the step a `name` in ASCII")
        return self


_STEP = BeforeValidator(_short_for("function"), json_schema_input_type=CustomStep | str)
CustomSteps = Annotated[tuple[Annotated[CustomStep, _STEP], ...], Listed]


class CropEntry(CropRule):
    pipeline: Name
    """An image-classification or image-embedding pipeline of this spec."""


_CROP_ENTRY = BeforeValidator(_short_for("pipeline"), json_schema_input_type=CropEntry | str)


class PipelineSettings(Timeout):
    device: Device = "auto"
    """Where the network runs; auto takes every GPU, or else the CPU."""
    instances: Count = 1
    """Copies of the network on each device. If unset, `serve --spec` may run two of an SSD."""
    max_queue: Count = 1024
    """The most requests that wait at one stage; more are refused with 503."""
    before: CustomSteps = ()
    """Your own steps, to run on the request."""
    after: CustomSteps = ()
    """Your own steps, to run on the results."""


class DetectionPipeline(
    CropLimits, PipelineSettings, PreprocessSettings, PostprocessSettings, DetectorNetwork
):
    task: Annotated[Literal["detection", "instance-segmentation"], AnyCase]
    """Finds objects in pictures; instance-segmentation gives their masks too."""
    max_items: Count = 64
    """The most pictures in one request."""
    max_queue: Count = 128
    """The most requests that wait at one stage; more are refused with 503."""
    parser: FunctionName | None = None
    """With head: raw, the function that reads the outputs: file.py:function or module:function."""
    outputs: Declared = ()
    """With head: raw, the network's outputs, each with name, type and dims."""
    fastdeploy: Annotated[tuple[Name, ...], Field(max_length=2), Listed] = ()
    """Names for FastDeploy's yolov5 interface and its ppdet interface."""
    fastdeploy_channels: Channels = "rgb"
    """The channel order in which FastDeploy's clients send pixels."""
    crops: dict[Name, Annotated[CropEntry, _CROP_ENTRY]] = Field({})
    """By the name of an attribute, the detections to send through another pipeline."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.head == "raw" and not (self.parser and self.outputs):
            raise ValueError("head: raw needs a parser, and the outputs that it is given")
        if self.head != "raw" and (self.parser or self.outputs):
            raise ValueError("parser and outputs go with head: raw")
        if self.weights and not self.model.startswith(TORCHVISION):
            raise ValueError(f"weights goes with a {TORCHVISION}NAME model")
        return self


class ImagePipeline(PipelineSettings, ImageCropSettings):
    max_items: Count = 64
    """The most pictures in one request."""
    max_queue: Count = 128
    """The most requests that wait at one stage; more are refused with 503."""


class ImageClassificationPipeline(ImagePipeline, ImageLabelSettings, ImageClassifierSettings):
    task: Annotated[Literal["image-classification"], AnyCase]
    """Gives each picture labels with scores."""


class ImageEmbeddingPipeline(ImagePipeline, ImageEmbedderSettings):
    task: Annotated[Literal["image-embedding"], AnyCase]
    """Gives each picture a vector."""


def _list_text_tasks(schema: dict[str, Any]) -> None:
    schema["enum"] = list(text_tasks())


class TextPipeline(PipelineSettings, TokenizerSettings, ClassifierSettings):
    task: Annotated[str, AnyCase, Field(json_schema_extra=_list_text_tasks)]
    """What the model does with a text."""
    max_items: Count = 256
    """The most texts in one request."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.long_text == "window" and not text_task(self.task).merges_windows:
            raise ValueError(f"{self.task} does not take long_text: window")
        return self


class CombinedPipeline(Settings):
    combine: Annotated[tuple[Name, ...], Field(min_length=2), Listed]
    """Pipelines to run side by side on one request."""


NetworkPipeline = (
    DetectionPipeline | ImageClassificationPipeline | ImageEmbeddingPipeline | TextPipeline
)
Pipeline = NetworkPipeline | CombinedPipeline

_PICTURE_PIPELINES: dict[PipelineKind, type[Pipeline]] = {
    DETECTOR: DetectionPipeline,
    IMAGE_CLASSIFIER: ImageClassificationPipeline,
    IMAGE_EMBEDDER: ImageEmbeddingPipeline,
}


@cache
def pipeline_type(task_name: str) -> type[Pipeline]:
    """The keys that a pipeline of this task takes."""
    task = TASKS[task_name]
    if not issubclass(task, TextTask):
        return _PICTURE_PIPELINES[task.kind]
    shared = TextPipeline.model_fields.keys()
    own = [kind for kind in task.stage_settings().values() if kind.model_fields.keys() - shared]
    if not own:
        return TextPipeline
    bases: Any = (TextPipeline, *dict.fromkeys(own))
    return create_model(f"{task.__name__}Pipeline", __base__=bases)


@dataclass(frozen=True)
class Spec:
    pipelines: dict[str, Pipeline]
    folder: Path
    """Where its relative paths start."""
    places: dict[str, str]
    """Each pipeline's `file:line`, for messages."""
    class_places: dict[tuple[str, str], str] = field(default_factory=dict)
    """The same for the `classes` of each `crops` entry, by its pipeline's name and its own."""

    def with_precision(self, name: str, precision: str) -> Self:
        """With that precision for one pipeline, or for the members of a combined one."""
        pipeline = self.pipelines[name]
        names = pipeline.combine if isinstance(pipeline, CombinedPipeline) else [name]
        update = {"precision": precision}
        changed = {each: self.pipelines[each].model_copy(update=update) for each in names}
        return replace(self, pipelines=self.pipelines | changed)
