"""Texts that show which channels of a text model are far larger than the rest, for int8."""

import torch
from torch import Tensor

from tritonpipe.errors import ModelError
from tritonpipe.models.texts import TextCard
from tritonpipe.text.sequences import TextInput
from tritonpipe.text.tokenizing import TextTokenizer

_TEXTS, _TOKENS = 16, 16


def calibration_ids(card: TextCard, vocabulary: int) -> Tensor:
    """Texts [B,L] of random words, which suit a model in whatever language it reads.

    Each also has the special tokens and a full stop, at which BERT's activations are largest.
    """
    before, after = _frame(card)
    shape = (_TEXTS, max(0, min(_TOKENS, card.max_tokens) - len(before) - len(after)))
    words = torch.randint(vocabulary, shape, generator=torch.Generator().manual_seed(0))
    return torch.tensor([[*before, *row, *after] for row in words.tolist()])


def _frame(card: TextCard) -> tuple[list[int], list[int]]:
    """The ids before a sentence's words, such as "[CLS]", and after them, such as ". [SEP]"."""
    try:
        tokenizer = TextTokenizer(card.folder, card.tokenizer_options, card.max_tokens)
    except ModelError:  # A network can be served alone, to callers that send token ids.
        return [], []
    full_stop = tokenizer.encode(TextInput("."))
    first_word = next((at for at, text in enumerate(full_stop.sequence_ids) if text == 0), 1)
    return full_stop.ids[:first_word], full_stop.ids[first_word:]
