"""Text embedding: a text in, one vector out."""

import json
from dataclasses import dataclass
from typing import Self

import numpy as np

from tritonpipe.tasks.image_embedding import Embedding


@dataclass(frozen=True, eq=False)
class TextEmbedding(Embedding):
    token_count: int
    """How many tokens the model read, special ones included."""
    truncated: bool

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        data = json.loads(text)
        return cls(np.array(data["embedding"], np.float32), data["token_count"], data["truncated"])
