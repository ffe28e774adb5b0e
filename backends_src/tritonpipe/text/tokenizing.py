"""Texts to token ids."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

from tokenizers import Encoding, Tokenizer, models

from tritonpipe.text.excerpts import Excerpt, ExcerptReader
from tritonpipe.text.sequences import TextInput
from tritonpipe.text.tokenizer_files import gives_token_types, load_tokenizer
from tritonpipe.text.windows import most_tokens, plan_windows


@dataclass(frozen=True)
class Tokens:
    """A text or a pair as the model takes it, special tokens included."""

    ids: list[int]
    type_ids: list[int]
    special_tokens_mask: list[int]
    offsets: list[tuple[int, int]]
    """Each token's start and end in the whole of its text, in code points."""
    sequence_ids: list[int | None]
    """0 for each token of the text, 1 for those of its pair, and None for special ones."""
    truncated: bool
    total: int
    """The tokens of all its input's windows, with those that they share counted once."""
    prompt: str
    """What was put before the text."""


class TextTokenizer:
    """The tokenizer in a transformers folder, whose `tokenizer_config.json` holds `options`."""

    def __init__(self, folder: Path, options: Mapping[str, Any], max_tokens: int) -> None:
        self._tokenizer = load_tokenizer(folder, options)
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        # Special tokens are added in a step of their own, after the cut.
        self._template: Any = Tokenizer(models.BPE())
        self._template.post_processor = self._tokenizer.post_processor
        self._tokenizer.post_processor = None
        self._gives_types = gives_token_types(options)
        self._side = options.get("truncation_side", "right")
        self._reader = ExcerptReader(self._tokenizer, from_the_end=self._side == "left")
        self.max_tokens = max_tokens

    def token_id(self, token: str) -> int | None:
        found: int | None = self._tokenizer.token_to_id(token)
        return found

    def word(self, token_id: int) -> str:
        return str(self._tokenizer.decode([token_id], skip_special_tokens=False))

    def encode(self, given: TextInput) -> Tokens:
        """Tokenise a text or a pair. If the model can't take it all, the longer one is cut.

        Threads may call this at once.
        """
        texts, room = _texts(given), self._room(given, self.max_tokens)
        parts = [self._reader.read(each, room + 1) for each in texts]
        if truncated := sum(len(part.encoding) for part in parts) > room:
            shares = self._shares(given, parts, room) if len(texts) == 2 else [room]
            for part, share in zip(parts, shares, strict=True):
                self._cut(part.encoding, share)
        whole = self._template.post_process(*(part.encoding for part in parts))
        return Tokens(
            whole.ids,
            self._types(whole),
            whole.special_tokens_mask,
            _offsets_in_texts(whole, parts),
            whole.sequence_ids,
            truncated,
            len(whole),
            given.prompt,
        )

    def windows(self, given: TextInput, length: int, limit: int) -> list[Tokens] | None:
        """A long input in overlapping windows of up to `length` tokens; None if over `limit`.

        Of a pair, the second text is in windows and the first is whole in each. They change roles
        if the first is the longer and leaves too little room. If both are that long, one is cut.
        """
        texts, room = _texts(given), self._room(given, length)
        parts = [self._reader.read(each, room + 1) for each in texts]
        too_long = [len(part.encoding) > room * 3 // 4 for part in parts]
        windowed, truncated = 0, False
        if len(texts) == 2:
            first_is_longer = not too_long[1] or len(texts[0]) > len(texts[1])
            windowed = 0 if too_long[0] and first_is_longer else 1
            other = parts[1 - windowed].encoding
            if truncated := too_long[1 - windowed]:
                self._cut(other, room // 2)
            room -= len(other)
        parts[windowed] = part = self._reader.read(texts[windowed], most_tokens(limit, room) + 1)
        repeated = min(_prompt_length(part, given.prompt), room // 2) if windowed == 0 else 0
        if not part.is_whole or len(part.encoding) - repeated > most_tokens(limit, room - repeated):
            return None

        whole = self._template.post_process(*(each.encoding for each in parts))
        offsets, sequence_ids = _offsets_in_texts(whole, parts), whole.sequence_ids
        columns = (whole.ids, self._types(whole), whole.special_tokens_mask, offsets, sequence_ids)
        first = sequence_ids.index(windowed)
        start, end = first + repeated, first + len(part.encoding)

        def tokens(window: slice) -> Tokens:
            kept = slice(start), slice(start + window.start, start + window.stop), slice(end, None)
            rows: Any = (list(chain(*(column[piece] for piece in kept))) for column in columns)
            ids, types, special, places, sources = rows
            return Tokens(ids, types, special, places, sources, truncated, len(whole), given.prompt)

        return list(map(tokens, plan_windows(part.encoding.word_ids[repeated:], room - repeated)))

    def _types(self, encoding: Encoding) -> list[int]:
        types: list[int] = encoding.type_ids
        return types if self._gives_types else [0] * len(types)

    def _room(self, given: TextInput, length: int) -> int:
        """The tokens in a sequence of this length, beside the special ones."""
        special: int = self._template.num_special_tokens_to_add(given.pair is not None)
        return max(0, min(length, self.max_tokens) - special)

    def _cut(self, encoding: Encoding, length: int) -> None:
        # An encoding keeps what its last cut took off, and a pair's template would join every
        # combination of those pieces. The second cut leaves one piece.
        encoding.truncate(length + 1, direction=self._side)
        encoding.truncate(length, direction=self._side)

    def _shares(self, given: TextInput, parts: Sequence[Excerpt], room: int) -> list[int]:
        """How many tokens each of a pair keeps, by the library's `longest_first` rule."""
        lengths = [len(part.encoding) for part in parts]
        if given.keeps_pair and lengths[1] < room:
            return [room - lengths[1], lengths[1]]
        first_is_longer = lengths[0] > lengths[1]
        # An odd token goes to the longer text, and an excerpt does not tell its text's length.
        if room % 2 and min(lengths) > room and not all(part.is_whole for part in parts):
            first_is_longer = self._has_more_tokens(*_texts(given))
        fewer = min(*lengths, room // 2)
        return [room - fewer, fewer] if first_is_longer else [fewer, room - fewer]

    def _has_more_tokens(self, first: str, second: str) -> bool:
        """Only the text with fewer characters is counted to its end."""
        if first == second:
            return False
        if len(first) < len(second):
            count = self._count(first)
            return len(self._reader.read(second, count).encoding) < count
        count = self._count(second)
        return len(self._reader.read(first, count + 1).encoding) > count

    def _count(self, text: str) -> int:
        return len(self._tokenizer.encode_batch_fast([text], add_special_tokens=False)[0])


def _texts(given: TextInput) -> list[str]:
    text = given.prompt + given.text
    return [text] if given.pair is None else [text, given.pair]


def _prompt_length(part: Excerpt, prompt: str) -> int:
    if not prompt:
        return 0
    return sum(part.start + end <= len(prompt) for _, end in part.encoding.offsets)


def _offsets_in_texts(encoding: Encoding, parts: Sequence[Excerpt]) -> list[tuple[int, int]]:
    starts = [part.start for part in parts]
    offsets: list[tuple[int, int]] = encoding.offsets
    if not any(starts):
        return offsets
    shifts = (0 if text is None else starts[text] for text in encoding.sequence_ids)
    return [(start + by, end + by) for (start, end), by in zip(offsets, shifts, strict=True)]
