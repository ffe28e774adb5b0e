"""Accuracy and the confusion matrix of a served classifier."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np

from tritonpipe.client.client import Client, served_task
from tritonpipe.contract import tensors as t
from tritonpipe.contract.results import Classification, TextResult
from tritonpipe.contract.values import quoted
from tritonpipe.errors import InvalidInput
from tritonpipe.files.texts import Example
from tritonpipe.tasks.zero_shot import ZeroShotClassification

_ALL = 2**30


@dataclass(frozen=True)
class ClassificationScores:
    total: int
    """How many texts were scored."""
    correct: int
    accuracy: float
    labels: list[str]
    confusion: list[list[int]]
    """One row for each true label, and one column for each predicted label."""


def model_labels(client: Client, model: str) -> list[str]:
    """The model's labels in id order, found by sending falling logits to its labels stage."""
    if t.LABEL.name not in [output["name"] for output in client.metadata(model)["outputs"]]:
        raise InvalidInput(f"{model} gives no single label for a text, so it has no accuracy")
    count = len(cast(Classification, client.classify("", model=model, top_labels=_ALL)).labels)
    inputs = {
        t.PREDICTIONS.name: np.linspace(0, -10, count, dtype=np.float32)[None],
        t.TRUNCATED.name: np.array([[False]]),
    }
    reply = client.infer(f"{model}_labels", inputs, {"top_labels": _ALL})
    ranked = Classification.from_json(reply[t.RESULT.name][0, 0]).labels
    # Only a regression model answers a negative logit with a negative score.
    if count == 1 or ranked[-1].score < 0:
        raise InvalidInput(f"{model} scores a text and chooses no label, so it has no accuracy")
    return [entry.label for entry in ranked]


def candidate_labels(
    client: Client, model: str, examples: Sequence[Example], given: str | Sequence[str] | None
) -> list[str] | None:
    """Those given, or else the spec's, or else the file's. None if the pipeline is no zero-shot."""
    task = served_task(client, model)
    if not (task and issubclass(task, ZeroShotClassification)):
        if given:
            raise InvalidInput(f"{model} has labels of its own, and takes no --candidate-labels")
        return None
    stage = client.config(f"{model}_{task.answers}")
    given = given or stage["parameters"]["candidate_labels"]["string_value"]
    if labels := task.read_options({"candidate_labels": given}).candidate_labels:
        return list(labels)
    in_file = {str(each.label).strip().casefold(): str(each.label).strip() for each in examples}
    if all(re.fullmatch(r"[\d.,]+", label) for label in in_file):
        raise InvalidInput(
            "the file's labels are ids; give their names in order with --candidate-labels"
        )
    return list(in_file.values())


def true_ids(examples: Sequence[Example], labels: Sequence[str]) -> list[int]:
    """Each example's label id. A file may give a label by its name, in any case, or by its id."""
    ids = {str(index): index for index in range(len(labels))}
    ids |= {label.casefold(): index for index, label in enumerate(labels)}
    found = []
    for example in examples:
        label = re.sub(r"^(\d+)[.,]0+$", r"\1", str(example.label).strip().casefold())
        if label not in ids:
            raise InvalidInput(
                f"line {example.line}: expected one of {', '.join(labels[:10])} or an id below "
                f"{len(labels)}, got {quoted(example.label)}"
            )
        found.append(ids[label])
    return found


def score_classifications(
    labels: list[str], truth: Sequence[int], results: Iterable[TextResult | None]
) -> ClassificationScores:
    """Compare results with the true ids. A result of None, for a failed text, is left out."""
    confusion = np.zeros((len(labels), len(labels)), int)
    for true_id, result in zip(truth, results, strict=True):
        if isinstance(result, Classification):
            confusion[true_id, labels.index(result.label)] += 1
    total, correct = int(confusion.sum()), int(confusion.trace())
    if not total:
        raise InvalidInput("every text failed, so there is no accuracy")
    return ClassificationScores(total, correct, correct / total, labels, confusion.tolist())
