"""Reads a detector's family, resizing, scaling and labels from its transformers folder."""

from dataclasses import replace
from typing import Any

from tritonpipe.contract.settings import DetectorModel
from tritonpipe.errors import ModelError
from tritonpipe.models.card import DetectorCard
from tritonpipe.models.families import DETR, RTDETR, Family
from tritonpipe.models.scaling import ZERO_TO_ONE, Scaling
from tritonpipe.models.sources import ModelSource, config_labels, read_json
from tritonpipe.vision.framing import Framing, Size

_SOFTMAX_TYPES = ("detr", "table-transformer", "yolos")
_SIGMOID_TYPES = ("conditional_detr", "dab-detr", "deformable_detr")
_REAL_TIME_TYPES = ("rt_detr", "rt_detr_v2", "d_fine")
# The sigmoid types score as RT-DETR does, but resize and scale pictures as DETR does.
_SIGMOID_DETR = replace(RTDETR, framing=DETR.framing, scaling=DETR.scaling)


def describe(source: ModelSource, settings: DetectorModel) -> DetectorCard:
    config = read_json(source.path / "config.json")
    processor = read_json(source.path / "preprocessor_config.json") or read_json(
        source.path / "processor_config.json"
    ).get("image_processor", {})
    family = _family(config.get("model_type"), settings)
    return DetectorCard(
        source,
        family,
        ("logits", "pred_boxes"),
        _framing(processor, family.framing),
        _scaling(processor, family.scaling),
        family.iou_threshold,
        config_labels(config),
    )


def _family(model_type: str | None, settings: DetectorModel) -> Family:
    if model_type in _SOFTMAX_TYPES:
        return DETR
    if model_type in _SIGMOID_TYPES:
        return _SIGMOID_DETR
    if model_type in _REAL_TIME_TYPES or settings.head in ("rtdetr", "raw"):
        return RTDETR
    if settings.head == "detr":
        return DETR
    raise ModelError(
        f'"{model_type}" is not a known kind of detector; if it gives logits [B, queries, classes] '
        "and pred_boxes [B, queries, 4], set head to detr (softmax) or rtdetr (sigmoid)"
    )


def _framing(processor: dict[str, Any], default: Framing) -> Framing:
    match processor.get("size"):
        case {"height": int(height), "width": int(width)}:
            return replace(default, resize="stretch", size=Size(height, width))
        case {"shortest_edge": int(short), "longest_edge": int(long)}:
            return replace(default, resize="shortest-side", size=Size(short, long))
        case {"max_height": int(height), "max_width": int(width)}:
            resize = "letterbox" if default.resize == "stretch" else default.resize
            return replace(default, resize=resize, size=Size(height, width))
        case int(short) | {"shortest_edge": int(short)} if default.resize == "shortest-side":
            return replace(
                default, size=Size(short, processor.get("max_size") or default.size.width)
            )
    return default


def _scaling(processor: dict[str, Any], default: Scaling) -> Scaling:
    mean, std = ZERO_TO_ONE.mean, ZERO_TO_ONE.std
    if processor.get("do_normalize", default != ZERO_TO_ONE):
        given = processor.get("image_mean", default.mean), processor.get("image_std", default.std)
        mean, std = ((v,) * 3 if isinstance(v, int | float) else tuple(v) for v in given)
    factor = processor.get("rescale_factor") or 1 / 255
    return Scaling.of(mean, std, white=255 * factor if processor.get("do_rescale", True) else 255)
