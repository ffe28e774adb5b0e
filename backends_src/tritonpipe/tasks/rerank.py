"""Reranking: a query and a document in, the document's relevance out."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

from tritonpipe.contract.results import TextResult


@dataclass(frozen=True)
class Relevance(TextResult):
    score: float
    """From 0 to 1."""
    truncated: bool

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        data = json.loads(text)
        return cls(data["score"], data["truncated"])


@dataclass(frozen=True)
class RankedDocument:
    index: int
    """Its place among the documents that were given, from 0."""
    score: float
    document: str
    truncated: bool


def ranked(documents: Sequence[str], relevances: Iterable[Relevance]) -> list[RankedDocument]:
    """Best first. Equal scores keep their order."""
    scored = (
        RankedDocument(index, relevance.score, documents[index], relevance.truncated)
        for index, relevance in enumerate(relevances)
    )
    return sorted(scored, key=lambda item: -item.score)
