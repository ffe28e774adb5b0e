"""Top-1 and top-5 accuracy of a served image classifier."""

import io
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from PIL import Image

from tritonpipe.client.client import Client
from tritonpipe.errors import InvalidInput, blame
from tritonpipe.evaluation.class_names import ClassNames
from tritonpipe.files.class_folders import LabelledPicture
from tritonpipe.tasks.image_classification import NO_CLASS, ImageLabels

TOP = 5
_ALL = 2**30


@dataclass(frozen=True)
class TopScores:
    total: int
    """How many pictures were scored."""
    correct: int
    accuracy: float
    top5_correct: int
    top5_accuracy: float
    ambiguous: int
    """How many pictures have a name that several classes share. Any of those counts as right."""


def model_classes(client: Client, model: str) -> dict[int, str]:
    """The model's labels by class id, found by asking for all the labels of a grey picture."""
    Image.new("RGB", (256, 256), "grey").save(file := io.BytesIO(), "PNG")
    with blame(f"listing the classes of {model}"):
        ranked = client.classify_image(file.getvalue(), model=model, top_labels=_ALL).labels
    labels = {item.class_id: item.label for item in ranked if item.class_id != NO_CLASS}
    if len(labels) < 2:
        raise InvalidInput(f"{model} ranks no two classes by their ids, so it has no accuracy")
    return labels


def true_ids(pictures: Sequence[LabelledPicture], labels: Mapping[int, str]) -> list[set[int]]:
    """For each picture, the classes that count as right."""
    names = ClassNames(labels)
    found = []
    for picture in pictures:
        with blame(str(picture.path)):
            found.append(names.ids(picture.name, picture.class_name))
    return found


def score_rankings(truth: Sequence[set[int]], results: Iterable[ImageLabels | None]) -> TopScores:
    """A result of None, for a failed picture, is left out."""
    total = first = among_top = ambiguous = 0
    for right, result in zip(truth, results, strict=True):
        if result is not None:
            hits = [item.class_id in right for item in result.labels[:TOP]]
            total += 1
            first += any(hits[:1])
            among_top += any(hits)
            ambiguous += len(right) > 1
    if not total:
        raise InvalidInput("every picture failed, so there is no accuracy")
    return TopScores(total, first, first / total, among_top, among_top / total, ambiguous)
