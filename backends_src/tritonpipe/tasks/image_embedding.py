"""Image embedding: a picture in, one vector out."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tritonpipe.contract import tensors as t
from tritonpipe.contract.options import Options
from tritonpipe.contract.results import Result
from tritonpipe.tasks.task import IMAGE_EMBEDDER, Task


@dataclass(frozen=True, eq=False)
class Embedding(Result):
    """One item's vector. numpy takes it as an array, so `np.stack(results)` is a matrix."""

    embedding: NDArray[np.float32]

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """From a line of `--json`. A pipeline itself sends the vector as a tensor."""
        return cls(np.array(json.loads(text)["embedding"], np.float32))

    def __array__(self, dtype: DTypeLike = None, copy: bool | None = None) -> t.Array:
        return self.embedding.astype(dtype or np.float32, copy=bool(copy))

    def __len__(self) -> int:
        return len(self.embedding)

    def __getitem__(self, index: int | slice) -> Any:
        return self.embedding[index]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Embedding) and np.array_equal(self.embedding, other.embedding)


class ImageEmbedding(Task):
    kind = IMAGE_EMBEDDER
    outputs = own_tensors = (t.EMBEDDING,)
    options = Options
    result = Embedding

    @classmethod
    def from_tensors(cls, rows: Mapping[str, t.Array]) -> Embedding:
        # A copy, because the reply's array is read-only and holds the whole batch.
        return Embedding(np.array(rows[t.EMBEDDING.name], np.float32))
