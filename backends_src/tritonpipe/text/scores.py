"""Logits to labels with scores."""

from collections.abc import Callable, Sequence

import numpy as np

from tritonpipe.contract.results import LabelScore
from tritonpipe.contract.tensors import Array
from tritonpipe.errors import InvalidInput, ModelError


def softmax(logits: Array) -> Array:
    """Over the last axis."""
    powers = np.exp(logits - logits.max(axis=-1, keepdims=True))
    scores: Array = powers / powers.sum(axis=-1, keepdims=True)
    return scores


def sigmoid(logits: Array) -> Array:
    scores: Array = np.exp(-np.logaddexp(0, -logits))  # No overflow for very negative logits.
    return scores


ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "softmax": softmax,
    "sigmoid": sigmoid,
    "none": lambda logits: logits,
}


def check_finite_output(values: Array) -> None:
    """Fail the request for which a network gave NaN or infinity."""
    if not np.isfinite(values).all():
        raise ModelError(
            "the model's logits hold NaN or infinity; try `precision: fp32`, and check its weights"
        )


def check_finite_input(name: str, values: Array) -> None:
    """Refuse a request whose tensor `name`, with items on its first axis, has NaN or infinity."""
    if not (finite := np.isfinite(values)).all():
        place = tuple(np.argwhere(~finite)[0])
        raise InvalidInput(f"{name}[{place[0]}]: expected finite numbers, got {values[place]}")


def best_labels(scores: Array, names: Sequence[str], count: int) -> tuple[LabelScore, ...]:
    """The `count` best of one text's scores [C], best first."""
    order = np.argsort(-scores, kind="stable")[:count]
    return tuple(LabelScore(names[index], float(scores[index])) for index in order)
