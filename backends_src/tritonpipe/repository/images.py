"""The models of an image-classification or image-embedding pipeline."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tritonpipe.contract import tensors as t
from tritonpipe.contract.settings import (
    IMAGENET_LABELS,
    ImageClassifierSettings,
    ImageCropSettings,
    ImageEmbedderSettings,
    ImageLabelSettings,
)
from tritonpipe.repository.blueprint import Blueprint, Scheduling, stage
from tritonpipe.repository.placement import StagePlacement
from tritonpipe.repository.spec import (
    ImageClassificationPipeline,
    ImageEmbeddingPipeline,
)
from tritonpipe.repository.steps import custom_steps
from tritonpipe.repository.user_files import Copied, copy_labels, portable
from tritonpipe.tasks.detection import pixels_model

# A cascade's request may hold hundreds of crops, so a few requests are enough for full passes.
_CASCADE_ITEMS_AT_ONCE = 16


def image_classification_models(
    name: str,
    pipeline: ImageClassificationPipeline,
    folder: Path,
    placement: StagePlacement,
    cascade_items: int = 0,
) -> list[Blueprint]:
    """The pipeline's own ensemble comes last."""
    pipeline = pipeline.model_copy(update={"model": portable(pipeline.model, folder)})
    labels = copy_image_labels(pipeline.labels, folder)
    inputs, scheduling = _network_intake(pipeline, placement, cascade_items)
    stages = [
        stage(
            f"{name}_classifier",
            "Runs the network, and gives a score for each class.",
            "image_classifier",
            inputs,
            [t.CLASS_SCORES],
            ImageClassifierSettings.taken_from(pipeline),
            scheduling,
        ),
        stage(
            f"{name}_labels",
            "Turns the scores into the best labels.",
            "image_results",
            [t.CLASS_SCORES],
            [t.LABEL, t.SCORE, t.CLASS_ID, t.RESULT],
            ImageLabelSettings.taken_from(pipeline, labels=labels.setting),
            placement.light(pipeline),
            labels.files,
        ),
    ]
    return _after_cropping(name, pipeline, stages, "labels", folder, placement)


def image_embedding_models(
    name: str,
    pipeline: ImageEmbeddingPipeline,
    folder: Path,
    placement: StagePlacement,
    cascade_items: int = 0,
) -> list[Blueprint]:
    """The pipeline's own ensemble comes last."""
    pipeline = pipeline.model_copy(update={"model": portable(pipeline.model, folder)})
    inputs, scheduling = _network_intake(pipeline, placement, cascade_items)
    embedder = stage(
        f"{name}_embedder",
        "Runs the network, and pools its last layer.",
        "image_embedder",
        inputs,
        [t.EMBEDDING],
        ImageEmbedderSettings.taken_from(pipeline),
        scheduling,
    )
    return _after_cropping(name, pipeline, [embedder], "embeddings", folder, placement)


def copy_image_labels(labels: str | None, folder: Path) -> Copied:
    built_in = (labels or "").lower() == IMAGENET_LABELS
    return Copied(IMAGENET_LABELS) if built_in else copy_labels(labels, folder)


def _network_intake(
    pipeline: ImageClassificationPipeline | ImageEmbeddingPipeline,
    placement: StagePlacement,
    cascade_items: int,
) -> tuple[list[t.Tensor], Scheduling]:
    """The network's inputs and scheduling. Cascades send it up to `cascade_items` rows at once."""
    scheduling = placement.network(pipeline)
    if not cascade_items:
        return [t.CROP], scheduling
    max_items = max(scheduling.max_items, cascade_items)
    shared = replace(scheduling, max_items=max_items, items_at_once=_CASCADE_ITEMS_AT_ONCE)
    return [t.CROP, t.CROP_COUNT.as_optional()], shared


def _after_cropping(
    name: str,
    pipeline: ImageClassificationPipeline | ImageEmbeddingPipeline,
    rest: Sequence[Blueprint],
    answers: str,
    folder: Path,
    placement: StagePlacement,
) -> list[Blueprint]:
    preprocess = stage(
        f"{name}_preprocess",
        "Decodes and orients pictures, then resizes and crops them to the network's input.",
        "image_crop",
        [t.IMAGE.as_optional(), t.PIXELS.as_optional()],
        [t.CROP],
        ImageCropSettings.taken_from(pipeline),
        placement.decoding(pipeline),
    )
    stages, items = [preprocess, *rest], pipeline.max_items
    custom = custom_steps(name, pipeline, [t.IMAGE], folder, placement)
    return [
        *custom.before,
        *stages,
        *custom.after,
        custom.around(stages, pixels_model(name), f"RGB pixels to {answers}.", [t.PIXELS], items),
        custom.around(stages, name, f"Image files to {answers}.", [t.IMAGE], items),
    ]
