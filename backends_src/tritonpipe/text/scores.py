"""Logits to labels with scores."""

from collections.abc import Sequence

import numpy as np

from tritonpipe.contract.results import LabelScore
from tritonpipe.contract.tensors import Array


def softmax(logits: Array) -> Array:
    """Over the last axis."""
    powers = np.exp(logits - logits.max(axis=-1, keepdims=True))
    scores: Array = powers / powers.sum(axis=-1, keepdims=True)
    return scores


def sigmoid(logits: Array) -> Array:
    scores: Array = np.exp(-np.logaddexp(0, -logits))  # No overflow for very negative logits.
    return scores


def best_labels(scores: Array, names: Sequence[str], count: int) -> tuple[LabelScore, ...]:
    """The `count` best of one text's scores [C], best first."""
    order = np.argsort(-scores, kind="stable")[:count]
    return tuple(LabelScore(names[index], float(scores[index])) for index in order)
