"""Loads the tokenizer of a transformers folder, whichever files it comes as."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tokenizers import BertWordPieceTokenizer, Tokenizer, normalizers

from tritonpipe.errors import ModelError, gist

# transformers gives a model no token types from these, whatever their template says.
_WITHOUT_TYPES = ("distilbert", "mpnet", "tokenizersbackend")


def load_tokenizer(folder: Path, options: Mapping[str, Any]) -> Any:
    """A `tokenizers.Tokenizer`. `options` are those of the folder's `tokenizer_config.json`.

    Our own option `lower_first` lowers a text's case before the tokenizer's own steps.
    """
    try:
        tokenizer = _read(folder, options)
    except Exception as error:  # tokenizers raises bare Exceptions.
        raise ModelError(f"can't load the tokenizer in {folder}: {gist(error)}") from error
    tokenizer.encode_special_tokens = bool(options.get("split_special_tokens"))
    if options.get("lower_first"):
        own = [] if tokenizer.normalizer is None else [tokenizer.normalizer]
        tokenizer.normalizer = normalizers.Sequence([normalizers.Lowercase(), *own])
    return tokenizer


def gives_token_types(options: Mapping[str, Any]) -> bool:
    """Whether the model is told which text of a pair each token is from."""
    if names := options.get("model_input_names"):
        return "token_type_ids" in names
    return _kind(options.get("tokenizer_class") or "") not in _WITHOUT_TYPES


def _read(folder: Path, options: Mapping[str, Any]) -> Any:
    if (folder / "tokenizer.json").exists():
        tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        if _agrees(tokenizer, options):
            return tokenizer
    elif _is_plain_wordpiece(folder, options):
        wordpiece = BertWordPieceTokenizer(
            str(folder / "vocab.txt"),
            lowercase=options.get("do_lower_case", True),
            strip_accents=options.get("strip_accents"),
            handle_chinese_chars=options.get("tokenize_chinese_chars", True),
        )
        return Tokenizer.from_str(wordpiece.to_str())
    # transformers converts the other kinds, such as SentencePiece files, and knows which of two
    # files that disagree is right. The price is seconds and memory for its imports.
    from transformers import AutoTokenizer

    converted: Any = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    if not hasattr(converted, "backend_tokenizer"):
        raise NotImplementedError(f"{type(converted).__name__} has no fast form, which we need")
    if converted.backend_tokenizer.get_vocab_size() <= len(converted.all_special_tokens):
        raise FileNotFoundError("it has no tokenizer files")
    return converted.backend_tokenizer


def _agrees(tokenizer: Any, options: Mapping[str, Any]) -> bool:
    """Whether the settings that both `tokenizer.json` and `options` state are the same."""
    places = {
        "do_lower_case": (tokenizer.normalizer, "lowercase"),
        "strip_accents": (tokenizer.normalizer, "strip_accents"),
        "tokenize_chinese_chars": (tokenizer.normalizer, "handle_chinese_chars"),
        "add_prefix_space": (tokenizer.pre_tokenizer, "add_prefix_space"),
    }
    return all(
        getattr(part, name) == options[key]
        for key, (part, name) in places.items()
        if key in options and hasattr(part, name)
    )


def _kind(name: str) -> str:
    """Such as "bert", for BertTokenizerFast."""
    return name.lower().removesuffix("fast").removesuffix("tokenizer")


def _is_plain_wordpiece(folder: Path, options: Mapping[str, Any]) -> bool:
    name = options.get("tokenizer_class") or options.get("model_type", "")
    return (
        _kind(name) in ("bert", "distilbert")
        and (folder / "vocab.txt").exists()
        and not _has_added_tokens(folder, options)
    )


def _has_added_tokens(folder: Path, options: Mapping[str, Any]) -> bool:
    listed = folder / "added_tokens.json"
    beyond_berts_five = len(options.get("added_tokens_decoder", ())) > 5
    return beyond_berts_five or (listed.exists() and listed.read_bytes().strip() != b"{}")
