"""Splits a forward pass that the GPU has no room for."""

from collections.abc import Callable, Iterator
from typing import TypeVar

import torch

Result = TypeVar("Result")


def in_fitting_parts(run: Callable[[list[int]], Result], items: list[int]) -> Iterator[Result]:
    """`run(items)`, or if the memory runs out, the same for each half."""
    try:
        result = run(items)
    except torch.OutOfMemoryError:
        if len(items) == 1:
            raise
    else:
        yield result
        return
    # Only now: until the handler is left, the error holds the failed pass's tensors.
    yield from in_fitting_parts(run, items[: len(items) // 2])
    yield from in_fitting_parts(run, items[len(items) // 2 :])
