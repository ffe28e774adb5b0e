"""The mean average precision (MAP) of a reranker."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from tritonpipe.errors import InvalidInput
from tritonpipe.evaluation.pairs import RatedPair
from tritonpipe.files.tables import Column
from tritonpipe.tasks.rerank import Relevance

COLUMNS = (
    Column("text", ("query", "question", "qtext", "text")),
    Column("pair", ("document", "passage", "answer", "atext", "sentence", "text_pair")),
    Column("label", ("label", "relevant", "relevance", "score")),
)


@dataclass(frozen=True)
class RerankingScores:
    queries: int
    """How many were scored."""
    map: float
    left_out: int
    """The queries whose documents are all relevant or all not, so that any order is as good."""


def score_rerankings(
    pairs: Sequence[RatedPair], results: Iterable[Relevance | None]
) -> RerankingScores:
    """A document is relevant if its rating is above 0. A result of None is left out."""
    by_query: dict[str, list[tuple[bool, float]]] = defaultdict(list)
    for pair, result in zip(pairs, results, strict=True):
        if result is not None:
            by_query[pair.text.strip()].append((pair.rating > 0, result.score))
    mixed = [found for found in by_query.values() if len({flag for flag, _ in found}) == 2]
    if not mixed:
        raise InvalidInput("no query has both a relevant and another document, so there is no MAP")
    mean = float(np.mean(list(map(_average_precision, mixed))))
    return RerankingScores(len(mixed), mean, len(by_query) - len(mixed))


def _average_precision(documents: Sequence[tuple[bool, float]]) -> float:
    """Documents with equal scores are retrieved together, so their order in a file is no help."""
    every = np.sort([-score for _, score in documents])
    hits = np.sort([-score for relevant, score in documents if relevant])
    return float(np.mean(hits.searchsorted(hits, "right") / every.searchsorted(hits, "right")))
