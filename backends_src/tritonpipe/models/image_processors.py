"""Reads an image model's resize, crop and scaling as its transformers image processor would."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, get_args

from tritonpipe.contract.settings import Resample
from tritonpipe.errors import ModelError
from tritonpipe.models.image_card import ImageCard
from tritonpipe.models.scaling import IMAGENET, MINUS_ONE_TO_ONE, ZERO_TO_ONE, Scaling
from tritonpipe.models.sources import ModelSource, config_activation, config_labels, read_json
from tritonpipe.vision.center_crop import CenterCrop
from tritonpipe.vision.framing import Size

Keys = Mapping[str, Any]
"""The keys of a `preprocessor_config.json`, over its processor's defaults."""

_CLIP = Scaling((0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711))
_BILINEAR, _BICUBIC = 2, 3
_CONVNEXT_STRETCHES_FROM = 384


def _plain(size: Size | int, resample: Resample, keys: Keys) -> CenterCrop:
    """`size` is a height and width, or the length of the short side."""
    if isinstance(size, Size):
        return CenterCrop(size, size, "stretch", resample, rounds_down=True)
    box = Size(size, size)
    if not keys["do_center_crop"]:
        raise ModelError("its image processor gives pictures of no fixed size, which is not served")
    return CenterCrop(box, box, "short-side", resample, rounds_down=True)


def _convnext(size: Size | int, resample: Resample, keys: Keys) -> CenterCrop:
    if isinstance(size, Size):
        raise ModelError("ConvNextImageProcessor needs a size with shortest_edge")
    square = Size(size, size)
    if size >= _CONVNEXT_STRETCHES_FROM:
        return _plain(square, resample, keys)
    crop_pct = keys.get("crop_pct") or 224 / 256
    return CenterCrop.by_fraction(square, crop_pct, "short-side", resample, rounds_down=True)


def _levit(size: Size | int, resample: Resample, keys: Keys) -> CenterCrop:
    return _plain(size if isinstance(size, Size) else int(256 / 224 * size), resample, keys)


def _poolformer(size: Size | int, resample: Resample, keys: Keys) -> CenterCrop:
    crop_pct = keys.get("crop_pct") or 0.9
    height, width = (int(side / crop_pct) for side in _square(size))
    return _plain(height if height == width else Size(height, width), resample, keys)


def _clip(size: Size | int, resample: Resample, keys: Keys) -> CenterCrop:
    return _plain(_square(size) if keys.get("use_square_size") else size, resample, keys)


@dataclass(frozen=True)
class _Processor:
    """The defaults of one of transformers' image processors, and its rule for resizing."""

    size: int
    square: bool
    """Whether one number as `size` means both sides, rather than the short one."""
    resample: int
    scaling: Scaling
    crops: bool = False
    crop_size: int | None = None
    resize: Callable[[Size | int, Resample, Keys], CenterCrop] = _plain
    more: tuple[str, ...] = ()
    """Steps of its own that are on by default."""

    def defaults(self) -> dict[str, Any]:
        return {
            "size": self.size,
            "default_to_square": self.square,
            "resample": self.resample,
            "do_center_crop": self.crops,
            "crop_size": self.crop_size,
            "rescale_factor": 1 / 255,
            "image_mean": self.scaling.mean,
            "image_std": self.scaling.std,
            **dict.fromkeys(("do_resize", "do_rescale", "do_normalize", *self.more), True),
        }


_HALF = MINUS_ONE_TO_ONE
_PROCESSORS = {
    "Beit": _Processor(224, True, _BICUBIC, _HALF, False, 224),
    "Bit": _Processor(224, False, _BICUBIC, _CLIP, True, 224),
    "CLIP": _Processor(224, False, _BICUBIC, _CLIP, True, 224, _clip),
    "ConvNext": _Processor(384, False, _BICUBIC, _HALF, resize=_convnext),
    "DeiT": _Processor(256, True, _BICUBIC, _HALF, True, 224),
    "DINOv3ViT": _Processor(224, True, _BILINEAR, IMAGENET),
    "EfficientNet": _Processor(346, True, _BICUBIC, _HALF, False, 289, more=("include_top",)),
    "Levit": _Processor(224, False, _BICUBIC, IMAGENET, True, 224, _levit),
    "MobileNetV1": _Processor(256, False, _BILINEAR, _HALF, True, 224),
    "MobileNetV2": _Processor(256, False, _BILINEAR, _HALF, True, 224),
    "MobileViT": _Processor(
        224, False, _BICUBIC, ZERO_TO_ONE, True, 256, more=("do_flip_channel_order",)
    ),
    "PoolFormer": _Processor(224, False, _BICUBIC, IMAGENET, True, 224, _poolformer),
    "Pvt": _Processor(224, True, _BICUBIC, IMAGENET),
    "Segformer": _Processor(512, True, _BILINEAR, IMAGENET),
    "Siglip": _Processor(224, True, _BICUBIC, _HALF),
    "ViT": _Processor(224, True, _BILINEAR, _HALF),
}
"""By the name of transformers' class, less `ImageProcessor`."""

# For a file that names no processor. A model type that is a processor's name needs no entry.
_MODEL_TYPES = {
    "Beit": ("data2vec-vision",),
    "Bit": ("dinov2", "focalnet", "hiera"),
    "ConvNext": ("convnextv2", "cvt", "regnet", "resnet"),
    "MobileViT": ("mobilevitv2",),
    "Pvt": ("pvt_v2",),
    "ViT": ("ijepa", "swiftformer", "swin", "swinv2", "vit_mae", "vit_msn"),
}


def describe(source: ModelSource, config: dict[str, Any]) -> ImageCard:
    stated = read_json(source.path / "processor_config.json").get("image_processor") or read_json(
        source.path / "preprocessor_config.json"
    )
    if not stated:
        raise ModelError(
            "it has no preprocessor_config.json, which says how to resize and scale pictures; "
            "if it is an image model, save its image processor in the same folder"
        )
    name = _processor_name(stated, config)
    processor = _PROCESSORS[name]
    keys = processor.defaults() | {key: v for key, v in stated.items() if v is not None}
    flips = "do_flip_channel_order" in processor.more and keys["do_flip_channel_order"]
    labels = config_labels(config)
    return ImageCard(
        source,
        _crop(processor, keys),
        _scaling(name, keys),
        "bgr" if flips else "rgb",
        labels,
        config_activation(config, len(labels)),
    )


def _processor_name(stated: Keys, config: Keys) -> str:
    named = stated.get("image_processor_type") or stated.get("feature_extractor_type")
    model_type = str(config.get("model_type"))
    if named := named or config.get("image_processor_type"):
        name = str(named).removesuffix("Fast").removesuffix("Pil")
        name = name.removesuffix("ImageProcessor").removesuffix("FeatureExtractor")
        if name in _PROCESSORS:
            return name
    else:
        for name in _PROCESSORS:
            same_name = name.lower() == model_type.replace("_", "")
            if same_name or model_type in _MODEL_TYPES.get(name, ()):
                return name
    what = f"its image processor, {named}," if named else f'the image processor of "{model_type}"'
    raise ModelError(
        f"{what} is not served; those of {', '.join(_PROCESSORS)} are. Export the network to "
        "ONNX, and state its preprocessing in the spec"
    )


def _crop(processor: _Processor, keys: Keys) -> CenterCrop:
    if not keys["do_resize"] or keys.get("do_pad"):
        step = "do_pad" if keys.get("do_pad") else "do_resize off"
        raise ModelError(f"its image processor has {step}, which is not served")
    resample = dict(enumerate(get_args(Resample)))[keys["resample"]]
    crop = processor.resize(_size(keys["size"], keys["default_to_square"]), resample, keys)
    if not keys["do_center_crop"]:
        return crop
    size = _square(_size(keys["crop_size"], square=True))
    if crop.crop_pct and size != crop.size:
        raise ModelError("its image processor crops twice, which is not served")
    return replace(crop, size=size)


def _size(value: Any, square: bool) -> Size | int:
    given = {k: v for k, v in value.items() if v} if isinstance(value, dict) else value
    match given:
        case int(side) if side > 0:
            return Size(side, side) if square else side
        case [int(height), int(width)] | {"height": int(height), "width": int(width)}:
            return Size(height, width)
        case {"shortest_edge": int(side)} if len(given) == 1:
            return side
    raise ModelError(f"its image processor has the size {value}, which is not served")


def _square(size: Size | int) -> Size:
    return size if isinstance(size, Size) else Size(size, size)


def _scaling(name: str, keys: Keys) -> Scaling:
    mean, std = per_channel(keys["image_mean"]), per_channel(keys["image_std"])
    divisor = std
    if not keys["do_normalize"] or name == "MobileViT":
        mean, std = ZERO_TO_ONE.mean, ZERO_TO_ONE.std
    if name == "EfficientNet":
        if keys["do_rescale"] and keys.get("rescale_offset"):  # It subtracts 1 after rescaling.
            mean = tuple(value + 1 for value in mean)
        if keys["include_top"]:  # It divides by the std once more.
            std = tuple(a * b for a, b in zip(std, divisor, strict=True))
    return Scaling.of(mean, std, white=255 * keys["rescale_factor"] if keys["do_rescale"] else 255)


def per_channel(value: Any) -> tuple[float, ...]:
    """A mean or std for red, green and blue, from one number or three."""
    values = tuple(map(float, value if isinstance(value, list | tuple) else [value]))
    if len(values) not in (1, 3):
        raise ModelError(f"expected a mean and std for three channels, got {value}")
    return values * 3 if len(values) == 1 else values
