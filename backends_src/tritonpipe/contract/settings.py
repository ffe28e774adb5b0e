"""Each stage's settings: the `parameters` of its `config.pbtxt`.

A pipeline in the spec is the union of its stages' settings, so each default and each range is
stated here once. None means "ask the model", and is written `auto`.
"""

import json
import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from tritonpipe.contract.values import (
    AnyCase,
    Count,
    Fraction,
    Length,
    Number,
    explain,
    matching,
    unknown,
)
from tritonpipe.errors import ConfigError

AUTO = "auto"
MIB = 2**20
LONGEST_TIMEOUT = 10**8
"""In seconds: about three years."""
DEFAULT_TEXT_TASK = "text-classification"
IMAGENET_LABELS = "imagenet"

Head = Literal["tf-ssd", "ssd", "yolov5", "yolov8", "yolo-e2e", "yolox", "detr", "rtdetr", "raw"]
Resize = Literal["stretch", "letterbox", "shortest-side"]
Resample = Literal["nearest", "lanczos", "bilinear", "bicubic", "box", "hamming"]
"""Pillow's filters, in the order of its numbers for them."""
Activation = Literal["softmax", "sigmoid", "none"]
Pooling = Literal["pooler", "cls", "mean"]
TextPooling = Literal["cls", "max", "mean", "mean_sqrt_len_tokens", "weightedmean", "lasttoken"]
Precision = Literal["auto", "fp32", "fp16", "bf16", "int8"]
EngineName = Literal["auto", "torch"]
LongText = Annotated[Literal["truncate", "window"], AnyCase]
Channels = Annotated[Literal["rgb", "bgr"], AnyCase]


def _from_json(value: Any) -> Any:
    """A config's parameters are all strings, so lists and tables are written as JSON."""
    return json.loads(value) if isinstance(value, str) and value[:1] in ("[", "{") else value


def _sequence(value: Any) -> Any:
    value = _from_json(value)
    return value if isinstance(value, list | tuple) else [value]


def _per_channel(value: Any) -> Any:
    values = _sequence(value)
    if len(values) not in (1, 3):
        raise ValueError("expected one number, or three")
    return values * 3 if len(values) == 1 else values


def _pixel_range(value: Any) -> Any:
    """`255`, `[0, 255]` and `0-255` are as good as `0..255`."""
    match = re.fullmatch(r"\[?(?:0(?:\.0)?(?:\.\.|-|, ?))?(1|255)(?:\.0)?\]?", str(value))
    return f"0..{match[1]}" if match else value


Listed = BeforeValidator(_sequence)
Text = Annotated[str, matching(r"[^\x00-\x1f]+", "one line of text")]
Sides = Annotated[tuple[Count, ...], Field(min_length=1, max_length=2), Listed]
Mean = Annotated[tuple[Number, ...], BeforeValidator(_per_channel)]
Std = Annotated[tuple[Annotated[Number, Field(gt=0)], ...], BeforeValidator(_per_channel)]
PixelRange = Annotated[Literal["0..1", "0..255"], BeforeValidator(_pixel_range)]
FunctionName = Annotated[str, matching(r".+:[^\W\d]\w*", "file.py:function or module:function")]


class Settings(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", use_attribute_docstrings=True, defer_build=True
    )

    @classmethod
    def from_parameters(cls, parameters: Mapping[str, str]) -> Self:
        # Triton's Python backend has parameters of its own, all in capitals.
        given = {k: v for k, v in parameters.items() if v != AUTO and not k.isupper()}
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            problem = error.errors()[0]
            key = str(problem["loc"][0])
            if problem["type"] == "extra_forbidden":
                raise ConfigError(unknown("parameter", key, cls.model_fields)) from None
            raise ConfigError(f"parameter {key}: {explain(problem)}") from None

    @classmethod
    def taken_from(cls, whole: BaseModel, **more: Any) -> Self:
        """The part of `whole` that this stage needs."""
        return cls(**{name: value for name, value in whole if name in cls.model_fields} | more)

    def to_parameters(self) -> dict[str, str]:
        return {name: _spell(value) for name, value in self}


def _spell(value: Any) -> str:
    if value is None:
        return AUTO
    if isinstance(value, str):
        return value
    return json.dumps(value, ensure_ascii=False, default=lambda s: s.model_dump(exclude_none=True))


class ModelSettings(Settings):
    model: Text
    """A hub id, torchvision:NAME, or a file or folder."""
    revision: Text | None = None
    """A branch, tag or commit of a hub model."""


class Compute(Settings):
    precision: Annotated[Precision, AnyCase] = "auto"
    """auto is the fastest native type that keeps the model's accuracy, and is never int8."""
    engine: Annotated[EngineName, AnyCase] = "auto"
    """auto takes the fastest CPU kernels that are installed; torch runs plain torch."""
    max_batch_size: Count | None = None
    """The most items in one forward pass."""


class DetectorModel(ModelSettings):
    """What decides the layout of a detector's input and outputs."""

    head: Annotated[Head, AnyCase] | None = None
    """How the network's outputs are read."""
    input_size: Sides | None = None
    """One side or [height, width]; for shortest-side, the short side or [short, longest]."""
    resize: Annotated[Resize, AnyCase] | None = None
    """How a picture is fitted to the input size."""


class LabelledModel(DetectorModel):
    labels: Text | None = None
    """coco80, coco91, or a label file."""


class Limits(Settings):
    max_request_bytes: Count = 128 * MIB
    """The most bytes in all the items of one request."""


class PictureLimits(Limits):
    max_image_bytes: Count = 64 * MIB
    """The most bytes in one encoded image."""
    max_image_pixels: Count = 128_000_000
    """The most pixels in one image, read from its header."""
    max_request_pixels: Count = 256_000_000
    """The most pixels in all the images of one request."""


class PreprocessSettings(PictureLimits, DetectorModel):
    pass


class PixelValues(Settings):
    pixel_range: PixelRange | None = None
    """The range of the pixels before mean and std, which then default to 0 and 1."""
    mean: Mean | None = None
    """Subtracted from the pixels, per channel of the network's input."""
    std: Std | None = None
    """Divides the pixels, per channel of the network's input."""
    channels: Channels | None = None
    """The channel order that the network expects."""


class DetectorNetwork(PixelValues, Compute, LabelledModel):
    weights: Text | None = None
    """A state-dict file for a torchvision model, in place of its published weights."""
    max_candidates: Count | None = None
    """The most (box, class) pairs that the head passes on to NMS."""


class DetectorSettings(DetectorNetwork):
    candidate_threshold: Fraction = 0.01
    """A dense head drops pairs below this, unless the request has its own score_threshold."""


class PostprocessSettings(LabelledModel):
    score_threshold: Fraction = 0.5
    """The lowest score that is kept."""
    class_thresholds: Annotated[dict[str, Fraction], BeforeValidator(_from_json)] = {}
    """Score thresholds for single classes, by name or id."""
    iou_threshold: Fraction | None = None
    """A box that overlaps a better one by more than this is dropped; 1 turns NMS off."""
    min_width: Length = 0
    """A box must be wider than this many pixels."""
    min_height: Length = 0
    """A box must be taller than this many pixels."""
    top_k: Count = 100
    """The most detections in one picture."""


class Timeout(Settings):
    timeout: Annotated[Number, Field(ge=0.001, le=86400)] | None = None
    """The most seconds that a request waits at a stage, and that your code takes for one item."""


class ParserSettings(Timeout, DetectorModel):
    parser: FunctionName


class ImageModel(ModelSettings):
    """What decides the input and the output of an image classifier or embedder."""

    input_size: Sides | None = None
    """The network's input: one side, or [height, width]."""
    resize: Annotated[Literal["center-crop", "stretch"], AnyCase] | None = None
    """center-crop keeps a picture's proportions and takes its middle; stretch does not."""
    crop_pct: Annotated[Number, Field(ge=0.25, le=2)] | None = None
    """A picture is resized to input_size / crop_pct, and then cropped to input_size."""
    resample: Annotated[Resample, AnyCase] | None = None
    """The filter that resizes it."""
    output: Text | None = None
    """The output to read, of an exported file that has several."""


class ImageCropSettings(PictureLimits, ImageModel):
    task: Annotated[str, AnyCase]
    """That of its pipeline, which decides the parameters that a request may have."""


class ImageNetwork(PixelValues, Compute, ImageModel):
    pass


class ImageLabelSettings(ImageModel):
    labels: Text | None = None
    """A label file, or imagenet for ImageNet's 1000 classes."""


class ImageClassifierSettings(ImageNetwork):
    activation: Annotated[Activation, AnyCase] | None = None
    """What turns the network's output into scores; none if it gives probabilities itself."""


class ImageEmbedderSettings(ImageNetwork):
    pooling: Annotated[Pooling, AnyCase] | None = None
    """The model's own pooler, the class token, or the mean of the last layer."""
    normalize: bool = False
    """Whether to scale each embedding to length 1."""


class CropRule(Settings):
    classes: Annotated[tuple[Text, ...], Listed] = ()
    """The names or ids of the classes to crop; by default all."""
    margin: Annotated[Number, Field(ge=0, le=10)] = 0
    """Grows the box on every side, by this fraction of its width or height."""
    min_side: Length = 0
    """A box that is narrower or lower than this many pixels is not cropped."""
    max_crops: Count | None = None
    """The most crops from one picture; those with the best scores are kept."""


class CropRoute(CropRule):
    network: ImageModel
    """The model whose input the crops become."""


class CropLimits(Settings):
    max_crop_bytes: Count = 256 * MIB
    """The most bytes in all the crops of one request, at the input size of their networks."""


class CascadeCropSettings(CropLimits, PictureLimits, LabelledModel):
    crops: Annotated[dict[str, CropRoute], BeforeValidator(_from_json)]


class CascadeAttributeSettings(Settings):
    classifiers: Annotated[dict[str, ImageLabelSettings], BeforeValidator(_from_json)] = {}
    """By the name of a `crops` entry. The other entries' vectors are embeddings."""


class TextModel(ModelSettings):
    task: Annotated[str, AnyCase] = DEFAULT_TEXT_TASK
    """What the model does with a text."""


class TokenizerSettings(Limits, TextModel):
    max_text_bytes: Count = MIB
    """The most bytes in one text."""
    long_text: LongText | None = None
    """Whether a text that is too long for the model is cut, or read in overlapping windows."""
    window_tokens: Annotated[Count, Field(ge=16)] | None = None
    """The most tokens in a window; auto is 128 for entities, and otherwise the model's limit."""
    max_windows: Annotated[Count, Field(le=10_000)] = 512
    """The most windows in all the long texts of one request."""


class ClassifierSettings(Compute, TextModel):
    max_logits: Count = 2**25
    """The most logits in the answer to one request."""


class StepSettings(Timeout, Limits):
    task: Annotated[str, AnyCase] | None = None
    """That of its pipeline, which decides the type of the result that it reads or replaces."""
    pipeline: Text | None = None
    """Its pipeline's name, for the log and the metrics."""
    function: FunctionName
    inputs: Annotated[tuple[str, ...], Field(min_length=1), Listed]
    """The tensors that the function is called with, in order."""
    outputs: Annotated[tuple[str, ...], Field(min_length=1), Listed]
    """The tensors that it returns, in order."""
    options: Annotated[dict[str, Any], BeforeValidator(_from_json)] = {}
    """Its keyword arguments."""
    max_image_bytes: Count = PreprocessSettings.model_fields["max_image_bytes"].default
    max_image_pixels: Count = PreprocessSettings.model_fields["max_image_pixels"].default
    max_request_pixels: Count = PreprocessSettings.model_fields["max_request_pixels"].default
    max_text_bytes: Count = TokenizerSettings.model_fields["max_text_bytes"].default


STAGE_SETTINGS: dict[str, type[Settings]] = {
    "preprocess": PreprocessSettings,
    "detector": DetectorSettings,
    "raw_network": DetectorNetwork,
    "parser": ParserSettings,
    "postprocess": PostprocessSettings,
    "fastdeploy": PostprocessSettings,
    "image_crop": ImageCropSettings,
    "image_classifier": ImageClassifierSettings,
    "image_results": ImageLabelSettings,
    "image_embedder": ImageEmbedderSettings,
    "cascade_crops": CascadeCropSettings,
    "cascade_attributes": CascadeAttributeSettings,
    "tokenizer": TokenizerSettings,
    "classifier": ClassifierSettings,
    "token_classifier": ClassifierSettings,
    "text_results": TextModel,
    "step": StepSettings,
    # What `text_results` is called in a repository that release 0.1 rendered.
    **dict.fromkeys(("labels", "entities", "fillers"), ModelSettings),
}
"""By the name of the stage's module in `tritonpipe.stages`."""
