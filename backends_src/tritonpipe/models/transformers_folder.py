"""Reads a detector's family, resizing, scaling and labels from its transformers folder."""

import json
import logging
import re
from dataclasses import replace
from typing import Any

from tritonpipe.contract.settings import DetectorModel
from tritonpipe.errors import ModelError
from tritonpipe.models.card import DetectorCard
from tritonpipe.models.families import DETR, RTDETR, Family
from tritonpipe.models.scaling import IMAGENET, ZERO_TO_ONE, Scaling
from tritonpipe.models.sources import ModelSource, config_labels, read_json
from tritonpipe.vision.framing import Framing, Size

# These score as RT-DETR does, but resize and scale pictures as DETR does.
_SIGMOID_DETR = replace(RTDETR, framing=DETR.framing, scaling=DETR.scaling)
_FAMILIES = {
    "detr": DETR,
    "table-transformer": DETR,
    "yolos": replace(DETR, framing=replace(DETR.framing, multiple=16)),
    "conditional_detr": _SIGMOID_DETR,
    "dab-detr": _SIGMOID_DETR,
    "deformable_detr": _SIGMOID_DETR,
    "lw_detr": _SIGMOID_DETR,
    "rf_detr": replace(_SIGMOID_DETR, framing=replace(DETR.framing, antialias=False)),
    "rt_detr": RTDETR,
    "rt_detr_v2": RTDETR,
    "d_fine": RTDETR,
    "deimv2": RTDETR,
}
# A folder may hold another architecture's image processor, and transformers then uses that one.
_BY_PROCESSOR = {
    "Detr": "detr",
    "Yolos": "yolos",
    "ConditionalDetr": "conditional_detr",
    "DeformableDetr": "deformable_detr",
    "RfDetr": "rf_detr",
    "RTDetr": "rt_detr",
}
IGNORE_PIXEL_MASK = ("yolos", "rt_detr", "rt_detr_v2", "d_fine", "deimv2")
"""The model types that can't tell padding from picture, so their boxes are of the whole canvas."""
_BILINEAR = 2

log = logging.getLogger(__name__)


def describe(source: ModelSource, settings: DetectorModel) -> DetectorCard:
    config = read_json(source.path / "config.json")
    processor = read_json(source.path / "preprocessor_config.json") or read_json(
        source.path / "processor_config.json"
    ).get("image_processor", {})
    family = _family(config, settings)
    defaults = _processor_family(processor) or family
    if settings.resize is None:
        _warn_unless_bilinear(processor)
    return DetectorCard(
        source,
        family,
        ("logits", "pred_boxes"),
        replace(_framing(processor, defaults.framing), pad_size=_pad_size(processor, defaults)),
        _scaling(processor, defaults.scaling),
        family.iou_threshold,
        config_labels(config),
    )


def _family(config: dict[str, Any], settings: DetectorModel) -> Family:
    if (model_type := config.get("model_type")) in _FAMILIES:
        return _FAMILIES[model_type]
    if "pretrained_cfg" in config or "ForImageClassification" in str(config.get("architectures")):
        raise ModelError(
            "it is an image classifier, and finds no boxes; "
            "use task: image-classification or image-embedding"
        )
    if settings.head in ("rtdetr", "raw"):
        return RTDETR
    if settings.head == "detr":
        return DETR
    raise ModelError(
        f'"{model_type}" is not a known kind of detector; if it gives logits [B, queries, classes] '
        "and pred_boxes [B, queries, 4], set head to detr (softmax) or rtdetr (sigmoid)"
    )


def _processor_family(processor: dict[str, Any]) -> Family | None:
    name = processor.get("image_processor_type") or processor.get("feature_extractor_type")
    model_type = _BY_PROCESSOR.get(re.sub("(ImageProcessor|FeatureExtractor).*", "", str(name)))
    return _FAMILIES[model_type] if model_type else None


def _warn_unless_bilinear(processor: dict[str, Any]) -> None:
    for key, usual in (("do_resize", True), ("resample", _BILINEAR)):
        if processor.get(key) not in (None, usual):
            log.warning(
                "its image processor has %s: %s, but a detector's pictures are always resized, "
                "bilinearly, so its answers differ from transformers'; set resize to accept that",
                key,
                json.dumps(processor[key]),
            )


def _framing(processor: dict[str, Any], default: Framing) -> Framing:
    match processor.get("size"):
        case {"shortest_edge": int(short), "longest_edge": int(long)}:
            return replace(default, resize="shortest-side", size=Size(short, long))
        case {"max_height": int(height), "max_width": int(width)}:
            return replace(default, resize="fit", size=Size(height, width))
        case {"height": int(height), "width": int(width)}:
            return replace(default, resize="stretch", size=Size(height, width))
        case int(short) | {"shortest_edge": int(short)} if default.resize == "shortest-side":
            return replace(
                default, size=Size(short, processor.get("max_size") or default.size.width)
            )
    return default


def _pad_size(processor: dict[str, Any], defaults: Family) -> Size | None:
    """With none, transformers pads only to a batch's largest picture, and we never do."""
    match processor.get("do_pad", defaults is not RTDETR), processor.get("pad_size"):
        case True, {"height": int(height), "width": int(width)}:
            return Size(height, width)
    return None


def _scaling(processor: dict[str, Any], default: Scaling) -> Scaling:
    mean, std = ZERO_TO_ONE.mean, ZERO_TO_ONE.std
    if processor.get("do_normalize", default != ZERO_TO_ONE):
        given = processor.get("image_mean", IMAGENET.mean), processor.get("image_std", IMAGENET.std)
        mean, std = ((v,) * 3 if isinstance(v, int | float) else tuple(v) for v in given)
    factor = processor.get("rescale_factor") or 1 / 255
    return Scaling.of(mean, std, white=255 * factor if processor.get("do_rescale", True) else 255)
