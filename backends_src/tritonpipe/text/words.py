"""Finds the words of a text among its tokens, from their offsets alone.

The rule is that of BERT's tokenizer, and serves for any other: a word ends at whitespace and at
punctuation. In a script that is written without spaces, each token is a word.
"""

import re
import string
import unicodedata
from functools import lru_cache
from itertools import pairwise

import numpy as np

from tritonpipe.contract.tensors import Array

_UNSPACED = re.compile(
    "[\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff"  # Thai, Lao, Tibetan, Myanmar, Khmer
    "\u3040-\u30ff\uff66-\uff9f"  # Kana
    "\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0003ffff]"  # Han
)


def word_starts(text: str, offsets: Array) -> list[int]:
    """The index of each word's first token, among tokens with these `offsets` [T,2]."""
    starts = [0] if len(offsets) else []
    for index, (before, token) in enumerate(pairwise(offsets.tolist()), 1):
        if not _continues(text, *before, *token):
            starts.append(index)
    return starts


def word_offsets(text: str, offsets: Array) -> Array:
    """For each token, the start and the end of its whole word [T,2]."""
    edges = np.array([*word_starts(text, offsets), len(offsets)])
    words: Array = np.stack([offsets[edges[:-1], 0], offsets[edges[1:] - 1, 1]], axis=1)
    return words.repeat(np.diff(edges), axis=0)


def _continues(text: str, last_start: int, last_end: int, start: int, end: int) -> bool:
    """Whether a token is part of the same word as the last one."""
    if start < last_end:  # They are bytes of one character.
        return True
    if text[last_start:last_end] in ("", " "):  # A word's leading space can be a token of its own.
        return start == last_end and bool(text[start:end][:1].strip())
    return not any(map(_separates, text[last_end - 1 : start + 1]))


@lru_cache(maxsize=2**14)
def _separates(character: str) -> bool:
    return (
        character.isspace()
        or character in string.punctuation
        or unicodedata.category(character).startswith("P")
        or _UNSPACED.match(character) is not None
    )


def without_spaces(text: str, start: int, end: int) -> tuple[int, int]:
    """A span less the whitespace at its ends, which some tokenizers count as part of a token."""
    part = text[start:end]
    start += len(part) - len(part.lstrip())
    return start, start + len(part.strip())
