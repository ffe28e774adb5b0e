"""Texts to token ids."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tokenizers import BertWordPieceTokenizer, Encoding, Tokenizer

from tritonpipe.errors import ModelError, gist


@dataclass(frozen=True)
class Tokens:
    encoding: Encoding
    truncated: bool


class TextTokenizer:
    """The tokenizer in a transformers folder, whose `tokenizer_config.json` holds `options`."""

    def __init__(self, folder: Path, options: Mapping[str, Any], max_tokens: int) -> None:
        try:
            self._tokenizer = _load(folder, options)
        except Exception as error:  # tokenizers raises bare Exceptions.
            raise ModelError(f"can't load the tokenizer in {folder}: {gist(error)}") from error
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        self._side = options.get("truncation_side", "right")
        self.max_tokens = max_tokens

    def token_id(self, token: str) -> int | None:
        found: int | None = self._tokenizer.token_to_id(token)
        return found

    def word(self, token_id: int) -> str:
        return str(self._tokenizer.decode([token_id], skip_special_tokens=False))

    def encode(self, text: str, pair: str = "") -> Tokens:
        """Tokenise a text or a pair. If the model can't take it all, the longer one is cut."""
        encoding = self._tokenizer.encode(text, pair or None)
        if len(encoding) <= self.max_tokens:
            return Tokens(encoding, truncated=False)
        parts = self._shortened_pair(text, pair) if pair else None
        self._tokenizer.enable_truncation(self.max_tokens, direction=self._side)
        try:
            cut = self._tokenizer.post_process(*parts) if parts else self._tokenizer.encode(text)
            return Tokens(cut, truncated=True)
        finally:
            self._tokenizer.no_truncation()

    def _shortened_pair(self, text: str, pair: str) -> list[Encoding]:
        # The library builds every combination of what it cuts off two texts: gigabytes, for two
        # long ones. So each is first cut to what could survive, the longer one staying longer.
        parts = [self._tokenizer.encode(part, add_special_tokens=False) for part in (text, pair)]
        shorter = min(map(len, parts))
        for part in parts:
            part.truncate(self.max_tokens + (len(part) > shorter), direction=self._side)
        return parts


def _load(folder: Path, options: Mapping[str, Any]) -> Any:
    if (folder / "tokenizer.json").exists():
        return Tokenizer.from_file(str(folder / "tokenizer.json"))
    if _is_plain_wordpiece(folder, options):
        wordpiece = BertWordPieceTokenizer(
            str(folder / "vocab.txt"),
            lowercase=options.get("do_lower_case", True),
            strip_accents=options.get("strip_accents"),
            handle_chinese_chars=options.get("tokenize_chinese_chars", True),
        )
        return Tokenizer.from_str(wordpiece.to_str())
    # transformers can convert any other kind, at the price of seconds and memory for its imports.
    from transformers import AutoTokenizer

    converted: Any = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    if converted.backend_tokenizer.get_vocab_size() <= len(converted.all_special_tokens):
        raise FileNotFoundError("it has no tokenizer files")
    return converted.backend_tokenizer


def _is_plain_wordpiece(folder: Path, options: Mapping[str, Any]) -> bool:
    kind = options.get("tokenizer_class") or options.get("model_type", "")
    return (
        kind.lower().removesuffix("fast").removesuffix("tokenizer") in ("bert", "distilbert")
        and (folder / "vocab.txt").exists()
        and not _has_added_tokens(folder, options)
    )


def _has_added_tokens(folder: Path, options: Mapping[str, Any]) -> bool:
    listed = folder / "added_tokens.json"
    beyond_berts_five = len(options.get("added_tokens_decoder", ())) > 5
    return beyond_berts_five or (listed.exists() and listed.read_bytes().strip() != b"{}")
