"""Image classification: a picture in, labels with scores out."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from tritonpipe.contract import tensors as t
from tritonpipe.contract.options import Options
from tritonpipe.contract.results import Classification, LabelScore
from tritonpipe.contract.values import Count
from tritonpipe.tasks.task import IMAGE_CLASSIFIER, Task

NO_CLASS = -1
"""The class id of a label that a custom step made up."""


@dataclass(frozen=True)
class ClassScore(LabelScore):
    class_id: int
    """Tells apart classes of one name, such as ImageNet's two called "crane"."""


@dataclass(frozen=True)
class ImageLabels(Classification):
    """The labels of one picture, best first."""

    labels: tuple[ClassScore, ...]
    truncated: bool = False
    """Always false. It is there so that the JSON reads as a text's classification does."""

    @property
    def class_id(self) -> int:
        return self.labels[0].class_id

    @classmethod
    def best(cls, scores: t.Array, names: Sequence[str], count: int) -> Self:
        """The `count` best of one picture's scores [C]."""
        order = np.argsort(-scores, kind="stable")[:count].tolist()
        return cls(tuple(ClassScore(names[index], float(scores[index]), index) for index in order))

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        labels = (
            ClassScore(item["label"], item["score"], item.get("class_id", NO_CLASS))
            for item in json.loads(text)["labels"]
        )
        return cls(tuple(labels))


class ImageLabelOptions(Options):
    top_labels: Count = 5


class ImageClassification(Task):
    kind = IMAGE_CLASSIFIER
    outputs = (t.LABEL, t.SCORE, t.CLASS_ID, t.RESULT)
    own_tensors = (t.CLASS_ID,)
    options = ImageLabelOptions
    result = ImageLabels

    @staticmethod
    def typed_forms(result: ImageLabels) -> dict[t.Tensor, Any]:
        return {t.LABEL: result.label, t.SCORE: result.score, t.CLASS_ID: result.class_id}
