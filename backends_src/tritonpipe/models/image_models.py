"""Resolves an image classifier's or embedder's settings: the user's first, then the model's own."""

import logging
import math
from dataclasses import replace
from pathlib import Path

from tritonpipe.contract.settings import (
    IMAGENET_LABELS,
    ImageEmbedderSettings,
    ImageLabelSettings,
    ImageModel,
    ImageNetwork,
)
from tritonpipe.errors import ModelError, blame
from tritonpipe.models import image_exports, image_processors, timm_folder
from tritonpipe.models.image_card import ImageCard
from tritonpipe.models.image_exports import chosen_output, is_vector
from tritonpipe.models.layouts import Output
from tritonpipe.models.scaling import choose_scaling
from tritonpipe.models.signature import Signature
from tritonpipe.models.sources import ModelSource, locate, read_json
from tritonpipe.vision.center_crop import CenterCrop, Fit
from tritonpipe.vision.framing import Size
from tritonpipe.vision.label_file import load_labels

log = logging.getLogger(__name__)


def describe_image_model(settings: ImageModel, root: Path, *, weights: bool = False) -> ImageCard:
    with blame(settings.model):
        source = locate(settings, root, weights=weights)
        if source.kind == "torchvision":
            raise ModelError(
                "torchvision:NAME is for detectors; use timm's copy of the weights, such as "
                "timm/resnet50.tv2_in1k, or export the network"
            )
        if source.kind != "transformers":
            card = image_exports.describe(source, settings)
        elif settings.output:
            raise ModelError("output is for exported files; leave it out")
        else:
            card = _describe_folder(source)
        return replace(card, crop=_crop(settings, card.crop))


def _describe_folder(source: ModelSource) -> ImageCard:
    config = read_json(source.path / "config.json")
    reader = timm_folder if "pretrained_cfg" in config else image_processors
    try:
        card: ImageCard = reader.describe(source, config)
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise ModelError(f"its preprocessing or its labels are malformed: {error!r}") from error
    return card


def _crop(settings: ImageModel, own: CenterCrop) -> CenterCrop:
    own = replace(own, resample=settings.resample or own.resample)
    size = Size.of(settings.input_size) if settings.input_size else own.size
    fits: dict[str | None, Fit] = {"stretch": "stretch", "center-crop": "short-side"}
    fit = fits.get(settings.resize, own.fit)
    if (size, fit, settings.crop_pct) == (own.size, own.fit, None) and settings.resize != "stretch":
        return own
    own_pct = 1 if settings.resize == "stretch" else own.crop_pct or min(own.size) / min(own.box)
    crop = CenterCrop.by_fraction(
        size, settings.crop_pct or own_pct, fit, own.resample, rounds_down=own.rounds_down
    )
    return replace(crop, fill=own.fill)


def check_assumptions(card: ImageCard, settings: ImageNetwork) -> None:
    """Warn of the preprocessing that neither the file nor the user states, or refuse the file."""
    given = settings.pixel_range == "0..1" or settings.mean or settings.std
    if given and card.signature and card.signature.takes_bytes:
        raise ModelError("it takes pixels as bytes; leave pixel_range, mean and std out")
    stated_scaling = settings.pixel_range or (settings.mean and settings.std)
    if "scaling" in card.assumed and not stated_scaling:
        # TensorFlow's models take 0..1, -1..1 or 0..255, and none of them is usual.
        if card.signature and (card.signature.channels_last or card.signature.channels == 1):
            raise ModelError(
                "the file does not say how its pixels are scaled; set pixel_range to 0..1 or "
                "0..255, and any mean and std (for -1..1: pixel_range 0..1, mean 0.5, std 0.5)"
            )
        log.warning(
            "warning: the file does not say how its pixels are scaled, so taking ImageNet's %s; "
            "set pixel_range, mean and std to say",
            choose_scaling(settings, card.scaling),
        )
    if "crop" in card.assumed and not (settings.resize or settings.crop_pct):
        log.warning(
            "warning: the file does not say how pictures are resized, so taking %s; "
            "set resize, crop_pct and resample to say",
            card.crop,
        )


def scores_output(signature: Signature, settings: ImageModel) -> Output:
    """The output of an exported classifier."""
    output = chosen_output(signature, settings.output, ("logits",))
    if not is_vector(output):
        raise ModelError(
            f"its output {output} is not one score for each class, so it is no classifier; "
            "a detector needs task: detection"
        )
    return output


def features_output(signature: Signature, settings: ImageEmbedderSettings) -> Output:
    """The output of an exported embedder. `pooler_output` is not usual: it may be untrained."""
    if signature.export.task:
        raise ModelError("it gives class probabilities only; use task: image-classification")
    usual = ("last_hidden_state",) if settings.pooling in ("cls", "mean") else ("image_embeds",)
    usual = ("pooler_output",) if settings.pooling == "pooler" else usual
    output = chosen_output(signature, settings.output, usual)
    rank = 1 if is_vector(output) else len(output.shape)
    allowed = {1: (None, "pooler"), 2: ("cls", "mean"), 3: ("mean",)}.get(rank, ())
    if settings.pooling not in allowed:
        advice = {
            1: "is already a vector; leave pooling out",
            2: "is no vector; if it is [tokens, width], set pooling to cls or mean",
            3: "is no vector; if it is a feature map, set pooling to mean",
        }
        raise ModelError(f"its output {output} {advice.get(rank, 'is no embedding')}")
    return output


def class_names(settings: ImageLabelSettings, card: ImageCard, folder: Path) -> tuple[str, ...]:
    """One name for each class: the user's, or the model's own, or else the class's id.

    The path of a label file is relative to `folder`.
    """
    names, count = card.labels, len(card.labels or ())
    if card.signature:
        count = math.prod(scores_output(card.signature, settings).shape)
    if not count:
        raise ModelError("it has no classifier head; use task: image-embedding")
    if settings.labels:
        names = _given_labels(settings.labels, folder)
    if names and len(names) != count:
        raise ModelError(f"it has {count} classes, but there are {len(names)} labels; set labels")
    return names or tuple(map(str, range(count)))


def _given_labels(labels: str, folder: Path) -> tuple[str, ...]:
    if labels.lower() == IMAGENET_LABELS:
        return timm_folder.imagenet_labels()
    return load_labels(labels, folder)
