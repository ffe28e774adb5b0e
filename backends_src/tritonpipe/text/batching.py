"""Plans forward passes by token count."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Budget:
    """The limits of one forward pass."""

    texts: int
    tokens: int
    """Padding included."""
    padding: int
    """The padding tokens that cost as much as starting another pass."""


def share_out(lengths: Sequence[int], shares: int) -> list[list[int]]:
    """Split the indices of `lengths` into shares with about equal sums."""
    groups: list[list[int]] = [[] for _ in range(shares)]
    sums = [0] * shares
    for index in sorted(range(len(lengths)), key=lengths.__getitem__, reverse=True):
        lightest = sums.index(min(sums))
        groups[lightest].append(index)
        sums[lightest] += lengths[index]
    return groups


def plan_batches(lengths: Sequence[int], budget: Budget) -> list[list[int]]:
    """Group the indices of `lengths` so that texts of like length share a pass."""
    batches: list[list[int]] = []
    real = 0
    for index in sorted(range(len(lengths)), key=lengths.__getitem__):
        real += lengths[index]
        texts = len(batches[-1]) + 1 if batches else 1
        padded = texts * lengths[index]
        fits = texts <= budget.texts and padded <= budget.tokens and padded - real <= budget.padding
        if batches and fits:
            batches[-1].append(index)
        else:
            batches.append([index])
            real = lengths[index]
    return batches
