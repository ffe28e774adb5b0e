"""How well embeddings keep classes apart: leave-one-out nearest-neighbour accuracy."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from tritonpipe.contract.tensors import Array
from tritonpipe.errors import InvalidInput
from tritonpipe.files.embeddings import as_matrix
from tritonpipe.tasks.image_embedding import Embedding

_MOST_SIMILARITIES = 2**24
"""How many are in memory at once."""


@dataclass(frozen=True)
class NeighbourScores:
    total: int
    """How many pictures were scored."""
    correct: int
    """How many of those have a nearest neighbour, by cosine, of their own class."""
    accuracy: float
    classes: int
    alone: int
    """How many pictures are the only one of their class. They are neighbours, but not scored."""


def check_classes(classes: Sequence[str]) -> None:
    """Refuse classes for which the accuracy would be all or nothing, whatever the model."""
    sizes = Counter(classes).values()
    if len(sizes) < 2 or max(sizes) < 2:
        raise InvalidInput(
            "nearest-neighbour accuracy needs two classes or more, and two pictures in one of "
            f"them; got {len(classes)} pictures in {len(sizes)} class{'es' * (len(sizes) != 1)}. "
            "Give each class a sub-folder"
        )


def score_neighbours(
    classes: Sequence[str], results: Iterable[Embedding | None]
) -> NeighbourScores:
    """A result of None, for a failed picture, is left out."""
    kept = [pair for pair in zip(classes, results, strict=True) if pair[1] is not None]
    names = [name for name, _ in kept]
    check_classes(names)
    _, ids, sizes = np.unique(names, return_inverse=True, return_counts=True)
    nearest = _nearest_other(as_matrix([np.asarray(result) for _, result in kept]))
    total, correct = int((sizes[ids] > 1).sum()), int((ids[nearest] == ids).sum())
    return NeighbourScores(total, correct, correct / total, len(sizes), len(kept) - total)


def _nearest_other(vectors: Array) -> Array:
    """For each row of [N,D], the index of the other row with the highest cosine."""
    norms = np.linalg.norm(vectors, axis=1, keepdims=True)
    if not (np.isfinite(norms) & (norms > 0)).all():
        raise InvalidInput("an embedding is all zeros or not finite, so it has no cosine")
    unit = vectors / norms
    step = max(1, _MOST_SIMILARITIES // len(unit))
    nearest = []
    for first in range(0, len(unit), step):
        cosines = unit[first : first + step] @ unit.T
        np.fill_diagonal(cosines[:, first : first + step], -np.inf)
        nearest.append(cosines.argmax(axis=1))
    return np.concatenate(nearest)
