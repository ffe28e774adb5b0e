"""Texts to token ids."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tokenizers import Encoding, Tokenizer, models

from tritonpipe.text.excerpts import Excerpt, ExcerptReader
from tritonpipe.text.tokenizer_files import load_tokenizer


@dataclass(frozen=True)
class Tokens:
    """A text or a pair as the model takes it, special tokens included."""

    ids: list[int]
    type_ids: list[int]
    special_tokens_mask: list[int]
    offsets: list[tuple[int, int]]
    """Each token's start and end in the whole of its text, in code points."""
    truncated: bool


class TextTokenizer:
    """The tokenizer in a transformers folder, whose `tokenizer_config.json` holds `options`."""

    def __init__(self, folder: Path, options: Mapping[str, Any], max_tokens: int) -> None:
        self._tokenizer = load_tokenizer(folder, options)
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        # Special tokens are added in a step of their own, after the cut.
        self._template = Tokenizer(models.BPE())
        self._template.post_processor = self._tokenizer.post_processor
        self._tokenizer.post_processor = None
        self._side = options.get("truncation_side", "right")
        self._reader = ExcerptReader(self._tokenizer, from_the_end=self._side == "left")
        self.max_tokens = max_tokens

    def token_id(self, token: str) -> int | None:
        found: int | None = self._tokenizer.token_to_id(token)
        return found

    def word(self, token_id: int) -> str:
        return str(self._tokenizer.decode([token_id], skip_special_tokens=False))

    def encode(self, text: str, pair: str = "") -> Tokens:
        """Tokenise a text or a pair. If the model can't take it all, the longer one is cut.

        Threads may call this at once.
        """
        texts = [text, pair] if pair else [text]
        room = max(0, self.max_tokens - self._template.num_special_tokens_to_add(bool(pair)))
        parts = [self._reader.read(each, room + 1) for each in texts]
        if truncated := sum(len(part.encoding) for part in parts) > room:
            shares = self._shares(texts, parts, room) if pair else [room]
            for part, share in zip(parts, shares, strict=True):
                # An encoding keeps what its last cut took off, and a pair's template would join
                # every combination of those pieces. The second cut leaves one piece.
                part.encoding.truncate(share + 1, direction=self._side)
                part.encoding.truncate(share, direction=self._side)
        whole = self._template.post_process(parts[0].encoding, parts[1].encoding if pair else None)
        offsets = _offsets_in_texts(whole, [part.start for part in parts])
        return Tokens(whole.ids, whole.type_ids, whole.special_tokens_mask, offsets, truncated)

    def _shares(self, texts: Sequence[str], parts: Sequence[Excerpt], room: int) -> list[int]:
        """How many tokens each of a pair keeps, by the library's `longest_first` rule."""
        lengths = [len(part.encoding) for part in parts]
        first_is_longer = lengths[0] > lengths[1]
        # An odd token goes to the longer text, and an excerpt does not tell its text's length.
        if room % 2 and min(lengths) > room and not all(part.is_whole for part in parts):
            first_is_longer = self._has_more_tokens(*texts)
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


def _offsets_in_texts(encoding: Encoding, starts: Sequence[int]) -> list[tuple[int, int]]:
    """`starts` says where the excerpt of each text begins."""
    offsets: list[tuple[int, int]] = encoding.offsets
    if not any(starts):
        return offsets
    shifts = (0 if text is None else starts[text] for text in encoding.sequence_ids)
    return [(start + by, end + by) for (start, end), by in zip(offsets, shifts, strict=True)]
