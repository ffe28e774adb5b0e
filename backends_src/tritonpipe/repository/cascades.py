"""The models that send a detector's crops through the networks of other pipelines.

    NAME_postprocess ─► NAME_crops ─► OTHER_classifier, OTHER_embedder, … ─► NAME_attributes

An ensemble can't call a model once for each crop, so a request's crops travel as one tensor,
straight to the other pipeline's network. The two stages here do the work of that pipeline's first
and last stage, with the same code and settings.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from tritonpipe.contract import tensors as t
from tritonpipe.contract.settings import (
    CascadeAttributeSettings,
    CascadeCropSettings,
    CropRoute,
    ImageLabelSettings,
    ImageModel,
)
from tritonpipe.errors import ConfigError, InvalidInput, TritonpipeError
from tritonpipe.models.crop_classes import CropClasses
from tritonpipe.models.sources import models_root
from tritonpipe.repository.blueprint import Blueprint, EnsembleStep, stage
from tritonpipe.repository.images import copy_image_labels
from tritonpipe.repository.placement import StagePlacement
from tritonpipe.repository.spec import DetectionPipeline, ImagePipeline, Spec
from tritonpipe.repository.user_files import portable


@dataclass(frozen=True)
class CropTarget:
    """A pipeline that `crops` may name."""

    pipeline: ImagePipeline
    network: Blueprint


@dataclass(frozen=True)
class Cascade:
    models: Sequence[Blueprint] = ()
    steps: Sequence[Blueprint | EnsembleStep] = ()
    """What follows the postprocess stage, in order."""


def cascade_items(spec: Spec, target: str) -> int:
    """The most pictures in a request that sends crops to `target`; 0 if no pipeline does."""
    detectors = (p for p in spec.pipelines.values() if isinstance(p, DetectionPipeline))
    senders = (p for p in detectors if any(e.pipeline == target for e in p.crops.values()))
    return max((pipeline.max_items for pipeline in senders), default=0)


def cascade(
    name: str,
    pipeline: DetectionPipeline,
    label_files: Mapping[str, bytes],
    targets: Mapping[str, CropTarget],
    folder: Path,
    placement: StagePlacement,
) -> Cascade:
    if not pipeline.crops:
        return Cascade()
    routes, classifiers, networks = {}, {}, []
    files: dict[str, bytes] = {}
    for entry, rule in pipeline.crops.items():
        target = targets[rule.pipeline]
        other = target.pipeline.model_copy(
            update={"model": portable(target.pipeline.model, folder)}
        )
        routes[entry] = CropRoute.taken_from(rule, network=ImageModel.taken_from(other))
        if isinstance(other, ImageLabelSettings):
            labels = copy_image_labels(other.labels, folder)
            # Prefixed, since each entry may bring a label file.
            files |= {f"{entry}.{path}": data for path, data in labels.files.items()}
            setting = f"{entry}.{labels.setting}" if labels.files else labels.setting
            classifiers[entry] = ImageLabelSettings.taken_from(other, labels=setting)
        reads = {tensor.name: t.for_entry(tensor, entry).name for tensor in target.network.inputs}
        writes = {target.network.outputs[0].name: t.for_entry(t.VECTORS, entry).name}
        networks.append(EnsembleStep(target.network, reads, writes))

    def of_entries(*tensors: t.Tensor) -> list[t.Tensor]:
        return [t.for_entry(tensor, entry) for entry in pipeline.crops for tensor in tensors]

    crops = stage(
        f"{name}_crops",
        "Cuts the chosen detections from the full picture, and resizes them for other networks.",
        "cascade_crops",
        [t.IMAGE.as_optional(), t.PIXELS.as_optional(), t.DETECTIONS],
        [t.CHOSEN, *of_entries(t.CROP, t.CROP_COUNT)],
        CascadeCropSettings.taken_from(pipeline, crops=routes),
        placement.decoding(pipeline),
        label_files,
    )
    attributes = stage(
        f"{name}_attributes",
        "Adds to each detection what those networks made of its crop.",
        "cascade_attributes",
        [t.DETECTIONS, t.CHOSEN, *of_entries(t.VECTORS, t.CROP_COUNT)],
        [t.DETECTIONS],
        CascadeAttributeSettings(classifiers=classifiers),
        placement.light(pipeline),
        files,
    )
    return Cascade([crops, attributes], [crops, *networks, attributes])


def check_crop_classes(spec: Spec) -> None:
    """Refuse a class that its detector does not have, with the spec's line.

    This reads the detector's metadata, which `render` never does.
    """
    for name, pipeline in spec.pipelines.items():
        if not isinstance(pipeline, DetectionPipeline):
            continue
        wanted = {entry: rule.classes for entry, rule in pipeline.crops.items() if rule.classes}
        if not wanted:
            continue
        try:
            classes = CropClasses(pipeline, models_root(default=spec.folder), spec.folder)
        except TritonpipeError:  # Loading the model will report it.
            continue
        for entry, names in wanted.items():
            try:
                classes.ids(names)
            except InvalidInput as error:
                place = spec.class_places.get((name, entry), spec.places[name])
                raise ConfigError(f"{place}: crops.{entry}.classes: {error}") from None
