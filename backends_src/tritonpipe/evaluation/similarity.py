"""How well the cosines of embeddings rank pairs of texts, as the STS benchmark measures it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from tritonpipe.errors import InvalidInput
from tritonpipe.evaluation.pairs import RatedPair
from tritonpipe.files.tables import Column
from tritonpipe.tasks.image_embedding import Embedding

COLUMNS = (
    Column("text", ("sentence1", "sentence_1", "sentence_a", "text1", "text_1", "text")),
    Column("pair", ("sentence2", "sentence_2", "sentence_b", "text2", "text_2", "text_pair")),
    Column("label", ("score", "similarity", "similarity_score", "relatedness_score", "label")),
)


@dataclass(frozen=True)
class SimilarityScores:
    total: int
    """How many pairs were scored."""
    spearman: float


def score_similarities(
    pairs: Sequence[RatedPair], embeddings: Iterable[Embedding | None]
) -> SimilarityScores:
    """`embeddings` are those of each pair's two texts in turn. None leaves its pair out."""
    from scipy.stats import spearmanr  # It takes a second, which other evaluations are spared.

    found = iter(embeddings)
    scored = [
        (pair.rating, _cosine(first, second))
        for pair, first, second in zip(pairs, found, found, strict=True)
        if first is not None and second is not None
    ]
    if not scored:
        raise InvalidInput("every pair failed, so there is no correlation")
    columns = np.array(scored).T
    if not np.ptp(columns, axis=1).all():
        raise InvalidInput("the ratings or the cosines are all equal, so there is no correlation")
    return SimilarityScores(len(scored), float(spearmanr(*columns).statistic))


def _cosine(first: Embedding, second: Embedding) -> float:
    """0 where a vector is all zeros."""
    a, b = np.array([first.embedding, second.embedding], np.float64)
    return float(a @ b / (np.linalg.norm(a) * np.linalg.norm(b) or 1))
