"""Checks a request's token tensors and splits them into one row for each text.

On a GPU an index out of range kills the process for everyone, so nothing unchecked gets by.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from tritonpipe.contract.tensors import (
    ATTENTION_MASK,
    POSITION_IDS,
    TOKEN_IDS,
    TOKEN_TYPE_IDS,
    WANTED,
    Array,
)
from tritonpipe.errors import InvalidInput


@dataclass(frozen=True)
class TokenRow:
    ids: Array
    mask: Array
    types: Array | None = None
    positions: Array | None = None
    wanted: Array | None = None
    """The positions to predict at, for a model that predicts at each."""


@dataclass(frozen=True)
class TokenLimits:
    """A text's most tokens, then the sizes of the model's tables; 0 for a table that it lacks."""

    tokens: int
    vocabulary: int
    types: int
    positions: int


def token_rows(
    inputs: Mapping[str, Array], limits: TokenLimits, *, per_token: bool = False
) -> list[TokenRow]:
    """Rows from tensors [N,L], each without the padding at its end that nobody asks about."""
    shape = inputs[TOKEN_IDS.name].shape
    if not 0 < shape[1] <= limits.tokens:
        raise InvalidInput(
            f"{TOKEN_IDS.name}: expected 1 to {limits.tokens} tokens, got {shape[1]}"
        )

    def checked(name: str, size: int) -> Array:
        values = inputs[name]
        if values.shape != shape:
            raise InvalidInput(
                f"{name}: expected the shape of {TOKEN_IDS.name}, {list(shape)}, "
                f"got {list(values.shape)}"
            )
        if values.min() < 0 or values.max() >= size:
            item, position = np.argwhere((values < 0) | (values >= size))[0]
            raise InvalidInput(
                f"{name}[{item}]: expected 0 to {size - 1}, got {values[item, position]} "
                f"at position {position}"
            )
        return values

    def optional(name: str, size: int) -> Array | None:
        return checked(name, size) if size and name in inputs else None

    ids, mask = checked(TOKEN_IDS.name, limits.vocabulary), checked(ATTENTION_MASK.name, 2)
    types = optional(TOKEN_TYPE_IDS.name, limits.types)
    positions = optional(POSITION_IDS.name, limits.positions)
    wanted = None
    if per_token:
        wanted = checked(WANTED.name, 2) if WANTED.name in inputs else np.ones(shape, bool)
    rows = []
    for item, attended in enumerate(mask):
        if not attended.any():
            raise InvalidInput(f"{ATTENTION_MASK.name}[{item}]: expected at least one 1")
        needed = attended if wanted is None else attended | wanted[item]
        real = (item, slice(len(needed) - needed[::-1].argmax()))
        extras = (None if values is None else values[real] for values in (types, positions, wanted))
        rows.append(TokenRow(ids[real], mask[real], *extras))
    return rows
