"""Texts that show which channels of a text model are far larger than the rest, for int8."""

import torch
from torch import Tensor

from tritonpipe.models.texts import TextCard
from tritonpipe.text.sequences import TextInput
from tritonpipe.text.tokenizing import TextTokenizer

_TEXTS, _TOKENS = 16, 16


def calibration_ids(card: TextCard, vocabulary: int) -> Tensor:
    """Texts [B,L] of random words, which suit a model in whatever language it reads.

    Each also has the special tokens and a full stop, at which BERT's activations are largest.
    """
    tokenizer = TextTokenizer(card.folder, card.tokenizer_options, card.max_tokens)
    full_stop = tokenizer.encode(TextInput("."))
    first_word = next((at for at, text in enumerate(full_stop.sequence_ids) if text == 0), 1)
    frame = torch.tensor(full_stop.ids, dtype=torch.int64).expand(_TEXTS, -1)
    shape = (_TEXTS, max(0, min(_TOKENS, card.max_tokens) - len(full_stop.ids)))
    words = torch.randint(vocabulary, shape, generator=torch.Generator().manual_seed(0))
    return torch.cat([frame[:, :first_word], words, frame[:, first_word:]], dim=1)
