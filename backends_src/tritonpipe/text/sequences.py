"""One item can become several token sequences: the windows of a long text, or several pairs."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Self

import numpy as np

from tritonpipe.contract.tensors import SEQUENCE_COUNT, Array
from tritonpipe.errors import InvalidInput

MOST_SEQUENCES = 2**14
"""In one request."""


@dataclass(frozen=True)
class TextInput:
    """A text or a pair for the model to read."""

    text: str
    pair: str | None = None
    prompt: str = ""
    """Goes before `text`, and before each of its windows."""
    keeps_pair: bool = False
    """Whether only `text` is cut when the two are too long, so long as `pair` leaves it room."""


@dataclass(frozen=True)
class SequenceLayout:
    """How the M sequences of a request travel in the N rows that Triton expects, one an item.

    Every row has room for the same number of sequences, end to end. The rows are filled in turn,
    whichever item a sequence is from. With one sequence an item, each has a row to itself.
    """

    counts: list[int]
    """Each item's sequences."""

    @classmethod
    def of(cls, inputs: Mapping[str, Array]) -> Self:
        """That of a request with these tensors."""
        if SEQUENCE_COUNT.name not in inputs:
            return cls([1] * len(next(iter(inputs.values()))))
        counts = inputs[SEQUENCE_COUNT.name][:, 0].tolist()
        if min(counts) < 1 or sum(counts) > max(len(counts), MOST_SEQUENCES):
            raise InvalidInput(
                f"{SEQUENCE_COUNT.name}: expected 1 or more each, and {MOST_SEQUENCES} at most"
            )
        return cls(counts)

    @property
    def _per_row(self) -> int:
        return -(-sum(self.counts) // len(self.counts))

    def fold(self, sequences: Array) -> Array:
        """From [M,L,…] to [N,K*L,…], with K sequences in a row."""
        if self._per_row == 1:
            return sequences
        rows, (length, *rest) = len(self.counts), sequences.shape[1:]
        slots = np.zeros((rows * self._per_row, length, *rest), sequences.dtype)
        slots[: len(sequences)] = sequences
        return slots.reshape(rows, self._per_row * length, *rest)

    def unfold(self, inputs: Mapping[str, Array]) -> Mapping[str, Array]:
        """Undoes `fold` for each tensor, but for the counts."""
        if (per_row := self._per_row) == 1:
            return inputs
        unfolded = {}
        for name in inputs.keys() - {SEQUENCE_COUNT.name}:
            rows, width, *rest = inputs[name].shape
            if width % per_row:
                raise InvalidInput(f"{name}: expected {per_row} sequences of one length in a row")
            slots = inputs[name].reshape(rows * per_row, width // per_row, *rest)
            unfolded[name] = slots[: sum(self.counts)]
        return unfolded

    def items(self) -> list[slice]:
        """Where each item's sequences are among all M."""
        return [slice(*ends) for ends in pairwise(accumulate(self.counts, initial=0))]
