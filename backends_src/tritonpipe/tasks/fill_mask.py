"""Fill-mask: a text with mask tokens in, the likeliest words for each out."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from tritonpipe.contract import tensors as t
from tritonpipe.contract.results import LabelScore, Ranking, TextResult
from tritonpipe.contract.settings import TextModel
from tritonpipe.contract.settled import Settled
from tritonpipe.errors import InvalidInput, ModelError
from tritonpipe.tasks.text import Item, RankingOptions, TextTask

if TYPE_CHECKING:
    from tritonpipe.models.texts import TextCard
    from tritonpipe.text.tokenizing import Tokens

# By mask, then by rank.
FILLER_IDS = t.Tensor("filler_ids", "INT64", (-1, -1))
FILLER_SCORES = t.Tensor("filler_scores", "FP32", (-1, -1))

_USUAL_MASKS = ("[MASK]", "<mask>")


@dataclass(frozen=True)
class Filler:
    token: str
    token_id: int
    score: float


@dataclass(frozen=True)
class Fillers(TextResult):
    """For each mask in one text, what could stand there, best first."""

    masks: tuple[tuple[Filler, ...], ...]
    truncated: bool

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        data = json.loads(text)
        masks = (tuple(Filler(**filler) for filler in mask) for mask in data["masks"])
        return cls(tuple(masks), data["truncated"])

    def rankings(self) -> Sequence[Ranking]:
        return [
            Ranking(f"Mask {place}", [LabelScore(filler.token, filler.score) for filler in mask])
            for place, mask in enumerate(self.masks, 1)
        ]


class FillMask(TextTask):
    options = RankingOptions
    result = Fillers
    answers = "fillers"
    examples = ("The capital of France is [MASK].", "She poured a [MASK] of [MASK] for me.")
    sample_templates = tuple(f"{{}} It is {mask}." for mask in _USUAL_MASKS)

    marks = (t.WANTED,)

    auto_class = "AutoModelForMaskedLM"
    heads: ClassVar[Mapping[str, Sequence[str]]] = {
        "bert": ("cls",),
        "distilbert": ("vocab_transform", "activation", "vocab_layer_norm", "vocab_projector"),
        "roberta": ("lm_head",),
        "xlm-roberta": ("lm_head",),
    }
    per_token = vocabulary_wide = True
    own_tensors = ranked = reads = (FILLER_IDS, FILLER_SCORES)

    def __init__(self, card: "TextCard", settings: TextModel) -> None:
        super().__init__(card, settings)
        named = card.tokenizer_options.get("mask_token")
        for token in (named["content"] if isinstance(named, dict) else named, *_USUAL_MASKS):
            if token and (token_id := self.tokenizer.token_id(token)) is not None:
                self._mask, self._mask_id = token, token_id
                return
        raise ModelError("its tokenizer has no mask token")

    def settled(self) -> Settled:
        return Settled(mask_token=self._mask)

    def mark(self, tokens: "Tokens") -> Sequence[ArrayLike]:
        masked = np.equal(tokens.ids, self._mask_id)
        if not masked.any():
            limit = self.card.max_tokens
            raise InvalidInput(f"expected {self._mask} within its first {limit} tokens")
        return [masked]

    def read(self, item: Item, options: RankingOptions) -> Fillers:
        count = item[t.WANTED].sum()  # The rows after these are padding.
        rows = item[FILLER_IDS][0, :count].tolist(), item[FILLER_SCORES][0, :count].tolist()
        masks = (
            tuple(map(Filler, map(self.tokenizer.word, ids), ids, scores))
            for ids, scores in zip(*rows, strict=True)
        )
        return Fillers(tuple(masks), item[t.TRUNCATED].item())
