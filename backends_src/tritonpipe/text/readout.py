"""What is asked of a model that predicts at each position, and what comes back."""

from dataclasses import dataclass

from tritonpipe.contract.tensors import Array


@dataclass(frozen=True)
class Question:
    logits: bool
    best: int
    """How many classes to rank at each position."""


@dataclass(frozen=True)
class Readout:
    """One row for each wanted position of a text."""

    logits: Array | None
    best_ids: Array
    best_scores: Array
