"""Reranking: a query and a document in, the document's relevance out."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from tritonpipe.contract import tensors as t
from tritonpipe.contract.results import TextResult
from tritonpipe.models.sentence_transformers import PromptedCard, describe_cross_encoder
from tritonpipe.tasks.task import RERANKER
from tritonpipe.tasks.text import Item, TextOptions, TextTask
from tritonpipe.tasks.text_classification import TextClassification
from tritonpipe.text.scores import sigmoid
from tritonpipe.text.sequences import TextInput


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


class Rerank(TextTask):
    kind = RERANKER
    outputs = own_tensors = (t.SCORE, t.TRUNCATED_OUTPUT)
    result = Relevance
    answers = "scores"
    examples = ("How long should an egg boil?", "Which planet is the largest?")
    example_pairs = (
        "A hen lays about five eggs a week.\n"
        "Boil an egg for six minutes for a soft yolk, or ten for a hard one.\n"
        "The ferry leaves every half hour.",
        "Mercury is the nearest planet to the Sun.\n"
        "The blue whale is the largest animal.\n"
        "Jupiter is heavier and wider than any other planet.",
    )

    needs_pair = merges_windows = True
    auto_class, heads = TextClassification.auto_class, TextClassification.heads
    reads = (t.PREDICTIONS,)

    describe = staticmethod(describe_cross_encoder)
    card: PromptedCard

    def inputs_for(self, text: str, pair: str | None, options: TextOptions) -> Sequence[TextInput]:
        return [TextInput(text, pair, self.card.default_prompt)]

    def read(self, item: Item, options: TextOptions) -> Relevance:
        """A long document is as relevant as its best window."""
        return Relevance(float(sigmoid(item[t.PREDICTIONS].max())), item[t.TRUNCATED].item())

    @staticmethod
    def typed_forms(result: Relevance) -> dict[t.Tensor, Any]:
        return {t.SCORE: result.score, t.TRUNCATED_OUTPUT: result.truncated}

    @classmethod
    def from_tensors(cls, rows: Mapping[str, t.Array]) -> Relevance:
        return Relevance(rows[t.SCORE.name].item(), rows[t.TRUNCATED_OUTPUT.name].item())
