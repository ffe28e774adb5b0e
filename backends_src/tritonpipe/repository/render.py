"""From a spec to the files of its model repository."""

from itertools import combinations

from tritonpipe.contract.tensors import CROP, IMAGE
from tritonpipe.contract.values import unknown
from tritonpipe.errors import ConfigError, blame
from tritonpipe.repository.blueprint import Blueprint, EnsembleStep, ensemble, for_any_outputs
from tritonpipe.repository.cascades import CropTarget, cascade_items
from tritonpipe.repository.detection import detection_models
from tritonpipe.repository.images import image_classification_models, image_embedding_models
from tritonpipe.repository.placement import StagePlacement
from tritonpipe.repository.spec import (
    CombinedPipeline,
    DetectionPipeline,
    ImageClassificationPipeline,
    ImageEmbeddingPipeline,
    ImagePipeline,
    Pipeline,
    Spec,
)
from tritonpipe.repository.text import text_models

_ANY_MACHINE = StagePlacement()


def render(spec: Spec, placement: StagePlacement = _ANY_MACHINE) -> dict[str, bytes]:
    """Every file, by its path from the repository's root. The same spec gives the same bytes."""
    return {
        path: data for model in blueprints(spec, placement) for path, data in model.files().items()
    }


def blueprints(spec: Spec, placement: StagePlacement = _ANY_MACHINE) -> list[Blueprint]:
    models: dict[str, Blueprint] = {}
    members: dict[str, Blueprint] = {}
    targets: dict[str, CropTarget] = {}
    for name, pipeline in sorted(spec.pipelines.items(), key=lambda pair: _turn(pair[1])):
        items = cascade_items(spec, name)
        with blame(spec.places[name]):
            if isinstance(pipeline, CombinedPipeline):
                built = [_combined(name, pipeline, members)]
            elif isinstance(pipeline, DetectionPipeline):
                built = detection_models(name, pipeline, spec.folder, placement, targets)
            elif isinstance(pipeline, ImageClassificationPipeline):
                built = image_classification_models(name, pipeline, spec.folder, placement, items)
            elif isinstance(pipeline, ImageEmbeddingPipeline):
                built = image_embedding_models(name, pipeline, spec.folder, placement, items)
            else:
                built = text_models(name, pipeline, spec.folder, placement)
            if isinstance(pipeline, ImagePipeline):
                targets[name] = CropTarget(pipeline, next(m for m in built if CROP in m.inputs))
            built = [m for b in built for m in (for_any_outputs(b) if b.is_ensemble else [b])]
            members[name] = built[-1]
            for model in built:
                # Folder names that differ only in case are one folder on many disks.
                if models.setdefault(model.name.lower(), model) is not model:
                    raise ConfigError(f"two models would be named {model.name}; rename one")
    return list(models.values())


def _turn(pipeline: Pipeline) -> int:
    """A pipeline is built after those whose models it uses."""
    if isinstance(pipeline, CombinedPipeline):
        return 2
    return int(isinstance(pipeline, DetectionPipeline) and bool(pipeline.crops))


def _combined(name: str, pipeline: CombinedPipeline, known: dict[str, Blueprint]) -> Blueprint:
    for member in pipeline.combine:
        if member not in known:
            raise ConfigError(unknown("pipeline", member, known))
    members = [known[member] for member in pipeline.combine]
    for first, second in combinations(members, 2):
        theirs = {tensor.name for tensor in (*first.inputs, *first.outputs)}
        shared = [tensor for tensor in (*second.inputs, *second.outputs) if tensor.name in theirs]
        # Pipelines that answer in different outputs may read the same picture.
        if shared and shared != [IMAGE]:
            names = [tensor.name for tensor in shared]
            raise ConfigError(
                f"can't combine {first.name} and {second.name}: "
                f"both have a tensor named {' and one named '.join(names[:2])}"
            )
    return ensemble(
        name,
        f"Runs {' and '.join(pipeline.combine)} side by side.",
        list(dict.fromkeys(tensor for member in members for tensor in member.inputs)),
        [tensor for member in members for tensor in member.outputs],
        [EnsembleStep(member) for member in members],
        min(member.config.max_batch_size for member in members),
    )
