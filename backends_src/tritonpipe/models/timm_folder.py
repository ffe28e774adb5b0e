"""Reads a timm model's resize, crop, scaling and labels from its `config.json`."""

from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any, get_args

from tritonpipe.contract.settings import Resample
from tritonpipe.errors import ModelError, NotInstalled
from tritonpipe.models.image_card import ImageCard
from tritonpipe.models.image_processors import per_channel
from tritonpipe.models.scaling import IMAGENET, Scaling
from tritonpipe.models.sources import ModelSource, config_activation, config_labels
from tritonpipe.vision.center_crop import CenterCrop, Fit
from tritonpipe.vision.framing import Size

USUAL_CROP_PCT = 0.875
_FITS: dict[str, Fit] = {"center": "short-side", "squash": "stretch", "border": "contain"}
# timm knows a model's ImageNet classes by their number alone.
_SYNSET_FILES = {
    1000: "imagenet_synsets.txt",
    11221: "imagenet21k_miil_synsets.txt",
    11821: "imagenet12k_synsets.txt",
    21841: "imagenet22k_synsets.txt",
    21842: "imagenet22k_ms_synsets.txt",
    21843: "imagenet21k_goog_synsets.txt",
}


def describe(source: ModelSource, config: dict[str, Any]) -> ImageCard:
    stated = {key: value for key, value in config["pretrained_cfg"].items() if value}
    arguments = config.get("model_args") or {}
    channels, height, width = stated.get("input_size", (3, 224, 224))
    if (channels := arguments.get("in_chans", channels)) != 3:
        raise ModelError(f"it takes pictures with {channels} channels; only colour (3) is served")
    if stated.get("fixed_input_size") and (sides := arguments.get("img_size")):
        height, width = (sides, sides) if isinstance(sides, int) else sides

    mode, resample = stated.get("crop_mode", "center"), stated.get("interpolation", "bicubic")
    if mode not in _FITS or resample not in get_args(Resample):
        raise ModelError(f'crop_mode "{mode}" with interpolation "{resample}" is not served')
    crop_pct = stated.get("crop_pct", USUAL_CROP_PCT)
    crop = CenterCrop.by_fraction(Size(height, width), crop_pct, _FITS[mode], resample)
    scaling = Scaling(
        per_channel(stated.get("mean", IMAGENET.mean)), per_channel(stated.get("std", IMAGENET.std))
    )
    if mode == "border":
        crop = replace(crop, fill=tuple(round(255 * value) for value in scaling.mean))
    labels = _labels(config)
    activation = config_activation(config, len(labels))
    return ImageCard(source, crop, scaling, "rgb", labels, activation, by_timm=True)


def _labels(config: dict[str, Any]) -> tuple[str, ...]:
    stated = config["pretrained_cfg"] | config
    count = stated.get("num_classes", 1000)
    if names := stated.get("label_names") or config["pretrained_cfg"].get("labels"):
        if isinstance(names, dict):  # By class id, perhaps with gaps.
            names = [names.get(str(index), f"LABEL_{index}") for index in range(count)]
        descriptions = stated.get("label_descriptions") or {}
        return tuple(str(descriptions.get(name, name)) for name in names)
    if count in _SYNSET_FILES and "id2label" not in config:
        return imagenet_labels(count)
    return config_labels({"num_labels": count or 0} | config)


def imagenet_labels(count: int = 1000) -> tuple[str, ...]:
    """ImageNet's class names, from timm's data files. Importing timm would import torch."""
    package = find_spec("timm")
    if not (package and package.origin):
        raise NotInstalled("timm is not installed; install tritonpipe with its [stages] extra")
    folder = Path(package.origin).parent / "data" / "_info"
    lines = (folder / "imagenet_synset_to_lemma.txt").read_text("utf-8").splitlines()
    names = dict(line.split("\t") for line in lines)
    return tuple(names[synset] for synset in (folder / _SYNSET_FILES[count]).read_text().split())
