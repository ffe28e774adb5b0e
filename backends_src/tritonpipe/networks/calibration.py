"""Texts that show which channels of a text model are far larger than the rest, for int8."""

import torch
from torch import Tensor

from tritonpipe.models.texts import TextCard
from tritonpipe.text.sequences import TextInput
from tritonpipe.text.tokenizing import TextTokenizer

_TEXTS, _TOKENS = 16, 16


def calibration_ids(card: TextCard, vocabulary: int) -> Tensor:
    """[B,L]. Their words are random, which suits a model in whatever language it reads.

    Each has the model's special tokens and a full stop, since BERT's largest values are at those.
    """
    tokenizer = TextTokenizer(card.folder, card.tokenizer_options, card.max_tokens)
    stop = tokenizer.encode(TextInput("."))
    start = next((place for place, text in enumerate(stop.sequence_ids) if text == 0), 0)
    frame = torch.tensor(stop.ids, dtype=torch.int64).expand(_TEXTS, -1)
    shape = (_TEXTS, max(0, min(_TOKENS, card.max_tokens) - len(stop.ids)))
    words = torch.randint(vocabulary, shape, generator=torch.Generator().manual_seed(0))
    return torch.cat([frame[:, :start], words, frame[:, start:]], dim=1)
