"""What a pipeline can do. Each task is one file here, and one entry in `TASKS`.

Clients import this package too, so a task's file imports neither torch nor tokenizers at its top.
"""

from collections.abc import Iterator, Mapping
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tritonpipe.tasks.task import Task

_CLASSES = {
    "detection": "detection.ObjectDetection",
    "instance-segmentation": "instance_segmentation.InstanceSegmentation",
    "image-classification": "image_classification.ImageClassification",
    "image-embedding": "image_embedding.ImageEmbedding",
    "text-classification": "text_classification.TextClassification",
    "token-classification": "token_classification.TokenClassification",
    "text-embedding": "text_embedding.TextEmbeddingTask",
    "rerank": "rerank.Rerank",
    "question-answering": "question_answering.QuestionAnswering",
    "zero-shot-classification": "zero_shot.ZeroShotClassification",
    "fill-mask": "fill_mask.FillMask",
}


class _LazyTasks(Mapping[str, "type[Task]"]):
    """Imports a task's file when the task is first looked up."""

    def __getitem__(self, name: str) -> "type[Task]":
        module, task = _CLASSES[name].split(".")
        found: type[Task] = getattr(import_module(f"{__name__}.{module}"), task)
        return found

    def __iter__(self) -> Iterator[str]:
        return iter(_CLASSES)

    def __len__(self) -> int:
        return len(_CLASSES)


TASKS = _LazyTasks()
"""By the name that a spec gives as `task`."""
