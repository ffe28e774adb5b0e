"""Text classification: a text or a pair in, labels with scores out."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from tritonpipe.contract import tensors as t
from tritonpipe.contract.results import Classification
from tritonpipe.errors import InvalidInput
from tritonpipe.tasks.text import Item, RankingOptions, TextTask
from tritonpipe.text.scores import ACTIVATIONS, best_labels

_ROBERTA_HEAD = ("classifier.dense", "Tanh", "classifier.out_proj")


class TextClassification(TextTask):
    outputs = t.CLASSIFICATION_RESULTS
    options = RankingOptions
    result = Classification
    answers = "labels"

    merges_windows = True

    auto_class = "AutoModelForSequenceClassification"
    heads: ClassVar[Mapping[str, Sequence[str]]] = {
        "bert": ("base_model.pooler.dense", "Tanh", "classifier"),
        "distilbert": ("pre_classifier", "ReLU", "classifier"),
        "roberta": _ROBERTA_HEAD,
        "xlm-roberta": _ROBERTA_HEAD,
    }
    reads = (t.PREDICTIONS,)

    def read(self, item: Item, options: RankingOptions) -> Classification:
        logits, names = item[t.PREDICTIONS], self.card.labels
        if (count := logits.shape[1]) != len(names):
            raise InvalidInput(f"{t.PREDICTIONS.name}: expected {len(names)} logits, got {count}")
        by_window = ACTIVATIONS[self.card.activation](logits)
        # A label that stands alone, such as "toxic", fits a text if it fits any part of it.
        scores = by_window.max(0) if self.card.activation == "sigmoid" else by_window.mean(0)
        labels = best_labels(scores, names, options.top_labels)
        return Classification(labels, item[t.TRUNCATED].item())

    @staticmethod
    def typed_forms(result: Classification) -> dict[t.Tensor, Any]:
        return {t.LABEL: result.label, t.SCORE: result.score}
