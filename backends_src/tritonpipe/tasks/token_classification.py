"""Token classification: a text in, named entities with their places in it out."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Annotated, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from tritonpipe.contract import tensors as t
from tritonpipe.contract.results import Span, TextResult
from tritonpipe.contract.settings import TextModel
from tritonpipe.contract.tensors import Array
from tritonpipe.contract.values import AnyCase
from tritonpipe.tasks.text import Item, TextOptions, TextTask
from tritonpipe.text.scores import softmax
from tritonpipe.text.tags import Tag, read_tags, tagged_runs
from tritonpipe.text.windows import stitch
from tritonpipe.text.words import without_spaces, word_starts

if TYPE_CHECKING:
    from tritonpipe.text.tokenizing import Tokens

# From the scores of a word's tokens [N,C] to those of the word [C].
_WORD_SCORES: dict[str, Callable[[Array], Array]] = {
    "first": lambda scores: scores[0],
    "simple": lambda scores: scores[0],
    "max": lambda scores: scores[scores.max(axis=1).argmax()],
    "average": lambda scores: scores.mean(axis=0),
}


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


class EntitySettings(TextModel):
    aggregation: Annotated[Literal["first", "simple", "max", "average"], AnyCase] = "first"
    """Tags a word by its first token, its surest, or their mean; simple tags each token alone."""


class TokenClassification(TextTask):
    result = Entities
    settings_type = EntitySettings
    answers = "entities"
    examples = (
        "Ada Lovelace wrote to Charles Babbage from London.",
        "The Red Cross was founded in Geneva by Henry Dunant.",
    )

    takes_pairs = False
    merges_windows = True
    window_tokens = 128  # Taggers are trained on sentences, and miss more in a longer window.
    marks = (t.WANTED, t.OFFSETS)

    auto_class = "AutoModelForTokenClassification"
    heads = dict.fromkeys(("bert", "distilbert", "roberta", "xlm-roberta"), ("classifier",))
    per_token = True
    reads = (t.TEXT, t.TOKEN_PREDICTIONS)

    def mark(self, tokens: "Tokens") -> Sequence[ArrayLike]:
        return np.logical_not(tokens.special_tokens_mask), np.reshape(tokens.offsets, (-1, 2))

    def read(self, item: Item, options: TextOptions) -> Entities:
        scores = softmax(item[t.TOKEN_PREDICTIONS])
        found = self._entities(
            item[t.TEXT].item().decode(), *stitch(scores, item[t.OFFSETS], item[t.WANTED])
        )
        return Entities(tuple(found), item[t.TRUNCATED].item())

    def _entities(self, text: str, scores: Array, offsets: Array) -> Iterator[Entity]:
        """`scores` [T,C] and `offsets` [T,2] are those of the text's own tokens, in order."""
        aggregation = self.settings.aggregation
        starts = range(len(offsets)) if aggregation == "simple" else word_starts(text, offsets)
        edges = [*starts, len(offsets)]
        words = [_WORD_SCORES[aggregation](scores[first:after]) for first, after in pairwise(edges)]
        tags = [self._tags[word.argmax()] for word in words]
        for first, after in tagged_runs(tags):
            span = int(offsets[edges[first], 0]), int(offsets[edges[after] - 1, 1])
            start, end = without_spaces(text, *span)
            if start < end:
                score = float(np.max(words[first:after], axis=1).mean())
                yield Entity(tags[first].label, score, text[start:end], start, end)

    @cached_property
    def _tags(self) -> list[Tag]:
        return read_tags(self.card.labels)
