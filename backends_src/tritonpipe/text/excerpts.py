"""Tokenises only the part of a long text that a model reads, with the tokens of the whole text.

A tokenizer splits a text into words, and each word into tokens on its own, so a cut changes only
the tokens near it. An excerpt is therefore grown until a sure boundary lies between the wanted
tokens and the cut. A text with no such boundary, such as one letter repeated, is tokenised whole.
"""

import json
import re
from dataclasses import dataclass
from functools import cached_property

from tokenizers import Encoding, Tokenizer, models

_CHARACTERS_PER_TOKEN = 6
_GROWTH = 4
# In tokens. It is more than a local splitter looks around, as GPT-2's does for "'ll".
_LEAST_MARGIN = 8
_LOCAL_SPLITTERS = frozenset(
    {"BertPreTokenizer", "ByteLevel", "Metaspace", "Whitespace", "WhitespaceSplit"}
)
_SPACE_BETWEEN_WORDS = re.compile(r"\w \w")
_FALLBACK_BYTE = "<0x"


@dataclass(frozen=True)
class Excerpt:
    encoding: Encoding
    """With no special tokens around it. Tokens beyond the wanted ones may be wrong."""
    start: int
    """Where it begins in the whole text, in code points."""
    is_whole: bool


class ExcerptReader:
    """`tokenizer` must not pad, truncate or post-process. Threads may share a reader."""

    def __init__(self, tokenizer: Tokenizer, from_the_end: bool) -> None:
        self._tokenizer, self._from_the_end = tokenizer, from_the_end
        self._added = tokenizer.get_added_tokens_decoder()
        # A cut may fall inside an added token, which then comes out as up to a token a byte.
        lengths = (len(token.content.encode()) for token in self._added.values())
        self._margin = _LEAST_MARGIN + max(lengths, default=0)
        self._splits_locally = _splits_locally(tokenizer)
        self._has_seams = self._splits_locally and _has_seams(tokenizer, from_the_end)
        # That normaliser shifts all offsets by the control characters that a text begins with.
        self._needs_whole = from_the_end and _has_precompiled_normalizer(tokenizer)

    def read(self, text: str, count: int) -> Excerpt:
        """An excerpt with the text's first or last `count` tokens, or with all if it has fewer."""
        length = (count + self._margin) * _CHARACTERS_PER_TOKEN
        while length * 2 < len(text) and not self._needs_whole:
            start = len(text) - length if self._from_the_end else 0
            part = text[start : start + length]
            if self._is_settled(encoding := self._encode(part), part, count):
                return Excerpt(encoding, start, is_whole=False)
            length *= _GROWTH
        return Excerpt(self._encode(text), 0, is_whole=True)

    def _encode(self, text: str) -> Encoding:
        # Unlike `encode`, `encode_batch` lets other threads run.
        return self._tokenizer.encode_batch([text], add_special_tokens=False)[0]

    def _is_settled(self, encoding: Encoding, part: str, count: int) -> bool:
        """Whether the `count` tokens farthest from the cut are the same whatever was cut off."""
        ids, words, offsets = encoding.ids, encoding.word_ids, encoding.offsets
        tried = set()
        towards_cut = range(len(ids))[:: -1 if self._from_the_end else 1]
        for index in towards_cut[count : -self._margin]:
            # An added token can swallow any length of whitespace, and a run of added words is
            # matched from its start. Only another, visible token ends the reach of both.
            start, end = offsets[index]
            added = self._added.get(ids[index])
            if (added and not added.special) or not part[start:end].strip():
                continue
            if words[index] != words[towards_cut[count - 1]]:
                if self._splits_locally or _SPACE_BETWEEN_WORDS.search(part, start - 1, end + 1):
                    return True
            elif self._has_seams and (neighbours := (ids[index - 1], ids[index])) not in tried:
                if self._is_seam(*neighbours):
                    return True
                tried.add(neighbours)
        return False

    def _is_seam(self, before: int, after: int) -> bool:
        """Whether no token in the vocabulary could span the place where these two meet.

        Chinese is one long word to SentencePiece, but has such a seam every few tokens.
        """
        if before in self._added or after in self._added:
            return False
        left, right = (str(self._tokenizer.id_to_token(each)) for each in (before, after))
        return _FALLBACK_BYTE not in left + right and left[-1] + right[0] not in self._vocabulary

    @cached_property
    def _vocabulary(self) -> str:
        return "\0".join(self._tokenizer.get_vocab())


def _splits_locally(tokenizer: Tokenizer) -> bool:
    """Whether the end of a word depends only on the few characters around it."""
    if tokenizer.pre_tokenizer is None:
        return True
    described = json.loads(tokenizer.pre_tokenizer.__getstate__())
    parts = described.get("pretokenizers", [described])
    return all(part["type"] in _LOCAL_SPLITTERS for part in parts)


def _has_precompiled_normalizer(tokenizer: Tokenizer) -> bool:
    normalizer = tokenizer.normalizer
    return normalizer is not None and b'"Precompiled"' in normalizer.__getstate__()


def _has_seams(tokenizer: Tokenizer, from_the_end: bool) -> bool:
    """Whether the wanted side of a seam is tokenised with no regard to the other."""
    model = tokenizer.model
    if isinstance(model, models.BPE):
        return not (model.continuing_subword_prefix or model.end_of_word_suffix)
    # Unigram adds up scores from the word's start, and their rounding breaks its ties.
    return isinstance(model, models.Unigram) and not from_the_end
