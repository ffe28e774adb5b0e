"""Text embedding: a text in, one vector out."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from tritonpipe.contract import tensors as t
from tritonpipe.contract.results import TextResult
from tritonpipe.contract.settings import ClassifierSettings, Listed, TextModel, TextPooling
from tritonpipe.contract.values import AnyCase, Count, unknown
from tritonpipe.errors import InvalidInput
from tritonpipe.models.sentence_transformers import EmbeddingCard, describe_embedder
from tritonpipe.tasks.image_embedding import Embedding
from tritonpipe.tasks.task import TEXT_EMBEDDER
from tritonpipe.tasks.text import Item, TextOptions, TextTask
from tritonpipe.text.sequences import TextInput

if TYPE_CHECKING:
    from tritonpipe.text.tokenizing import Tokens

_TOKEN_TOTAL = t.Tensor("tritonpipe.token_total", "INT32", (-1,))
_SHORTEST = 1e-12  # As in torch's `normalize`: a vector of zeros stays one.

Poolings = Annotated[tuple[Annotated[TextPooling, AnyCase], ...], Field(min_length=1), Listed]


@dataclass(frozen=True, eq=False)
class TextEmbedding(Embedding, TextResult):
    token_count: int
    """How many tokens the model read, special ones included. Those of two windows count once."""
    truncated: bool

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        data = json.loads(text)
        return cls(np.array(data["embedding"], np.float32), data["token_count"], data["truncated"])


class EmbeddingOptions(TextOptions):
    prompt_name: Annotated[str, Field(coerce_numbers_to_str=True)] | None = None
    dimensions: Count | None = None


class EmbeddingSettings(TextModel):
    normalize: bool | None = None
    """Whether to scale each embedding to length 1; by default as the model's files say."""


class EmbedderSettings(EmbeddingSettings, ClassifierSettings):
    pooling: Poolings | None = None
    """Any of cls, max, mean, mean_sqrt_len_tokens, weightedmean and lasttoken, end to end."""


class TextEmbeddingTask(TextTask):
    kind = TEXT_EMBEDDER
    outputs = (t.EMBEDDING, t.TOKEN_COUNT, t.TRUNCATED_OUTPUT)
    own_tensors = (*outputs, _TOKEN_TOTAL)
    options = EmbeddingOptions
    result = TextEmbedding
    network_settings, settings_type = EmbedderSettings, EmbeddingSettings
    network, answers = "embedder", "embeddings"

    takes_pairs = False
    merges_windows = True
    marks = (t.WANTED, _TOKEN_TOTAL)
    reads = (t.PREDICTIONS,)

    describe = staticmethod(describe_embedder)
    card: EmbeddingCard

    def inputs_for(
        self, text: str, pair: str | None, options: EmbeddingOptions
    ) -> Sequence[TextInput]:
        name, prompts = options.prompt_name, self.card.prompts
        if name is not None and name not in prompts:
            raise InvalidInput(
                f"parameter prompt_name: {unknown('prompt', name, prompts)} "
                f"(there are: {', '.join(prompts)})"
            )
        return [TextInput(text, prompt=self.card.default_prompt if name is None else prompts[name])]

    def mark(self, tokens: "Tokens") -> Sequence[ArrayLike]:
        """The tokens to pool. A model may leave out its prompt, and the special ones before it."""
        pooled = np.ones(len(tokens.ids), bool)
        if tokens.prompt and not self.card.pools_prompt:
            # As in sentence-transformers, a space at the prompt's end may count as a token.
            alone = self.tokenizer.encode(TextInput(tokens.prompt))
            pooled[: len(alone.ids) - alone.special_tokens_mask[-1]] = False
        return pooled, [tokens.total]

    def read(self, item: Item, options: EmbeddingOptions) -> TextEmbedding:
        windows = item[t.PREDICTIONS]
        if (options.dimensions or 0) > windows.shape[1]:
            raise InvalidInput(
                f"parameter dimensions: expected at most {windows.shape[1]}, "
                f"got {options.dimensions}"
            )
        vector = windows[0] if len(windows) == 1 else self._scaled(windows.mean(axis=0))
        vector = vector[: options.dimensions or self.card.dimensions]
        # sentence-transformers leaves a vector that the model's own truncate_dim cuts as it is.
        if options.dimensions or (self.card.dimensions and self.settings.normalize):
            vector = self._scaled(vector)
        return TextEmbedding(vector, int(item[_TOKEN_TOTAL][0, 0]), item[t.TRUNCATED].item())

    def _scaled(self, vector: t.Array) -> t.Array:
        """To length 1, if this pipeline normalises."""
        length = max(float(np.linalg.norm(vector)), _SHORTEST)
        return vector / length if self.card.normalize else vector

    @staticmethod
    def typed_forms(result: TextEmbedding) -> dict[t.Tensor, Any]:
        return {
            t.EMBEDDING: result.embedding,
            t.TOKEN_COUNT: result.token_count,
            t.TRUNCATED_OUTPUT: result.truncated,
        }

    @classmethod
    def from_tensors(cls, rows: Mapping[str, t.Array]) -> TextEmbedding:
        # A copy, because the reply's array is read-only and holds the whole batch.
        vector = np.array(rows[t.EMBEDDING.name], np.float32)
        count, truncated = rows[t.TOKEN_COUNT.name], rows[t.TRUNCATED_OUTPUT.name]
        return TextEmbedding(vector, count.item(), truncated.item())
