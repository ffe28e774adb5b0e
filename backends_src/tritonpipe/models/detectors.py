"""Resolves a detector's settings: the user's first, then the model's own, then its family's."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from tritonpipe.contract.settings import DetectorModel, LabelledModel
from tritonpipe.errors import ModelError, blame
from tritonpipe.models import exported, tflite_file, torchvision_zoo, transformers_folder
from tritonpipe.models.card import DetectorCard
from tritonpipe.models.families import RAW
from tritonpipe.models.sources import Kind, ModelSource, locate
from tritonpipe.vision.framing import Framing, Size
from tritonpipe.vision.label_file import load_labels

_DESCRIBERS: dict[Kind, Callable[[ModelSource, DetectorModel], DetectorCard]] = {
    "transformers": transformers_folder.describe,
    "torchvision": torchvision_zoo.describe,
    "tflite": tflite_file.describe,
    "onnx": exported.describe,
    "pt2": exported.describe,
    "torchscript": exported.describe,
}
# These networks have anchors for one input size.
_ONE_SIZE: tuple[Kind, ...] = ("torchvision", "tflite-ssd")


def describe_detector(
    settings: DetectorModel, root: Path, *, weights: bool = False, masks: bool | None = None
) -> DetectorCard:
    """`masks` is whether the model must give masks or must not. With None, it may be either."""
    with blame(settings.model):
        source = locate(settings, root, weights=weights)
        card = _DESCRIBERS[source.kind](source, settings)
        if masks is not None:
            _require_masks(card, masks)
        if settings.head == "raw":
            card = replace(card, family=RAW, iou_threshold=RAW.iou_threshold)
        elif settings.head not in (None, card.family.head):
            raise ModelError(f"head {settings.head} does not fit; its head is {card.family.head}")
        framing = _framing(settings, card.framing)
        canvas = framing.place(Size(1, 2)).canvas
        if card.source.kind in _ONE_SIZE and canvas != card.framing.size:
            raise ModelError(f"it takes {card.framing.size} pictures only; leave input_size out")
        return replace(card, framing=framing)


def _require_masks(card: DetectorCard, wanted: bool) -> None:
    if card.prototypes and not wanted:
        raise ModelError("it is a segmentation export; use task: instance-segmentation")
    if wanted and not card.prototypes:
        raise ModelError(
            "it gives no mask prototypes, so it is no YOLO segmentation export; use task: detection"
        )


def label_names(
    settings: LabelledModel, card: DetectorCard, folder: Path
) -> tuple[str, ...] | None:
    """The user's labels, where a file's path is relative to `folder`, or else the model's own."""
    return card.labels if settings.labels is None else load_labels(settings.labels, folder)


def _framing(settings: DetectorModel, default: Framing) -> Framing:
    resize = settings.resize or default.resize
    if settings.input_size is None and resize == default.resize:
        return default
    sides = settings.input_size or (
        default.size[:1] if "shortest-side" in (resize, default.resize) else default.size
    )
    if len(sides) == 1:
        # One number keeps the proportions of DETR's 800 by at most 1333.
        sides = (sides[0], round(sides[0] * 1333 / 800) if resize == "shortest-side" else sides[0])
    size = Size(*sides)
    pad_size = size if default.pad_size and resize == "fit" else None
    return replace(default, resize=resize, size=size, pad_size=pad_size)
