"""Splits a forward pass that the GPU has no room for."""

from collections.abc import Callable, Iterator
from typing import TypeVar

import torch

Result = TypeVar("Result")


def halving_on_oom(run: Callable[[list[int]], Result], items: list[int]) -> Iterator[Result]:
    """Yield `run(items)`, or if the memory runs out, do the same for each half of `items`."""
    try:
        result = run(items)
    except torch.OutOfMemoryError:
        if len(items) == 1:
            raise
    else:
        yield result
        return
    # Outside the handler, because the error holds the failed pass's tensors.
    yield from halving_on_oom(run, items[: len(items) // 2])
    yield from halving_on_oom(run, items[len(items) // 2 :])
