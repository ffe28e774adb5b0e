"""Token classification: a text in, named entities with their places in it out."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import ArrayLike

from tritonpipe.contract import tensors as t
from tritonpipe.contract.results import Span, TextResult
from tritonpipe.contract.tensors import Array
from tritonpipe.tasks.text import Item, TextOptions, TextTask
from tritonpipe.text.scores import softmax

if TYPE_CHECKING:
    from tritonpipe.text.tokenizing import Tokens

_OUTSIDE = "O"


@dataclass(frozen=True)
class Entity(Span):
    pass


@dataclass(frozen=True)
class Entities(TextResult):
    """The entities of one text, in reading order."""

    entities: tuple[Entity, ...]
    truncated: bool

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        data = json.loads(text)
        return cls(tuple(Entity(**entity) for entity in data["entities"]), data["truncated"])

    def spans(self) -> Sequence[Span]:
        return self.entities


class TokenClassification(TextTask):
    result = Entities
    answers = "entities"
    examples = (
        "Ada Lovelace wrote to Charles Babbage from London.",
        "The Red Cross was founded in Geneva by Henry Dunant.",
    )

    takes_pairs = False
    marks = (t.WANTED, t.OFFSETS)

    auto_class = "AutoModelForTokenClassification"
    heads = dict.fromkeys(("bert", "distilbert", "roberta", "xlm-roberta"), ("classifier",))
    per_token = True
    reads = (t.TEXT, t.TOKEN_PREDICTIONS)

    def mark(self, tokens: "Tokens") -> Sequence[ArrayLike]:
        return np.logical_not(tokens.special_tokens_mask), np.reshape(tokens.offsets, (-1, 2))

    def read(self, item: Item, options: TextOptions) -> Entities:
        text, own = item[t.TEXT].item().decode(), item[t.WANTED]
        scores, offsets = softmax(item[t.TOKEN_PREDICTIONS][own]), item[t.OFFSETS][own]
        entities = find_entities(text, scores, offsets, self.card.labels)
        return Entities(entities, item[t.TRUNCATED].item())


def find_entities(
    text: str, scores: Array, offsets: Array, tags: Sequence[str]
) -> tuple[Entity, ...]:
    """Group tagged tokens as transformers' `simple` aggregation does.

    `scores` [N,C] and `offsets` [N,2] are those of the text's own tokens, in order.
    """
    best, sure = [tags[index] for index in scores.argmax(axis=1)], scores.max(axis=1)
    entities = []
    for first, after in _runs(best):
        if (label := best[first].split("-", 1)[-1]) != _OUTSIDE:
            start, end = int(offsets[first, 0]), int(offsets[after - 1, 1])
            score = float(sure[first:after].mean())
            entities.append(Entity(label, score, text[start:end], start, end))
    return tuple(entities)


def _runs(tags: Sequence[str]) -> Iterator[tuple[int, int]]:
    """A run ends where the kind changes, or where a `B-` begins another of the same kind."""
    kinds = [tag[2:] if tag.startswith(("B-", "I-")) else tag for tag in tags]
    first = 0
    for index in range(1, len(tags) + 1):
        if index == len(tags) or kinds[index] != kinds[first] or tags[index].startswith("B-"):
            yield first, index
            first = index
