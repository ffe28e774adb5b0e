"""Texts or pairs in; token ids out."""

import os

import numpy as np
from tokenizers import Encoding

from tritonpipe.contract import tensors as t
from tritonpipe.contract.options import TextOptions
from tritonpipe.contract.settings import TokenizerSettings
from tritonpipe.errors import InvalidInput
from tritonpipe.models.texts import describe_text_model
from tritonpipe.stages.rows import check_total_bytes, padded
from tritonpipe.stages.stage import Context, Reply, Request, SimpleStage
from tritonpipe.text.tokenizing import TextTokenizer


class Tokenizer(SimpleStage):
    def __init__(self, context: Context) -> None:
        os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")  # This stage scales by instances.
        self._settings = TokenizerSettings.from_parameters(context.parameters)
        card = describe_text_model(self._settings, context.models_root)
        self._tokenizer = TextTokenizer(card.folder, card.tokenizer_options, card.max_tokens)
        self._tokenizer.encode("warm up")
        self._mask = self._tokenizer.mask() if self._settings.task == "fill-mask" else None

    def answer(self, request: Request) -> Reply:
        options = TextOptions.read(request.parameters)
        check_total_bytes(request.inputs.values(), self._settings.max_request_bytes)
        texts = self._decoded(request, t.TEXT)
        pairs = self._decoded(request, t.TEXT_PAIR) if t.TEXT_PAIR in request else [""] * len(texts)
        if self._settings.task == "token-classification" and any(pairs):
            raise InvalidInput(f"{t.TEXT_PAIR.name}: expected none; entities are found in one text")
        items = list(map(self._tokenizer.encode, texts, pairs))
        truncated = [item.truncated for item in items]
        if not options.truncate and any(truncated):
            raise InvalidInput(
                f"{t.TEXT.name}[{truncated.index(True)}]: too long; expected at most "
                f"{self._tokenizer.max_tokens} tokens, since truncate is false"
            )
        encodings = [item.encoding for item in items]
        return self._marks(encodings) | {
            t.TOKEN_IDS.name: padded([e.ids for e in encodings], np.int64),
            t.ATTENTION_MASK.name: padded([e.attention_mask for e in encodings], np.int64),
            t.TOKEN_TYPE_IDS.name: padded([e.type_ids for e in encodings], np.int64),
            t.TRUNCATED.name: np.array(truncated)[:, None],
        }

    def _marks(self, encodings: list[Encoding]) -> Reply:
        """The positions that a per-token task asks about."""
        if self._settings.task == "token-classification":
            own = [np.logical_not(e.special_tokens_mask) for e in encodings]
            offsets = [np.reshape(e.offsets, (-1, 2)) for e in encodings]
            return {t.WANTED.name: padded(own, bool), t.OFFSETS.name: padded(offsets, np.int32)}
        if self._mask is None:
            return {}
        token, token_id = self._mask
        gaps = padded([np.equal(e.ids, token_id) for e in encodings], bool)
        if not (has_gap := gaps.any(axis=1)).all():
            raise InvalidInput(
                f"{t.TEXT.name}[{has_gap.argmin()}]: expected {token} "
                f"within its first {self._tokenizer.max_tokens} tokens"
            )
        return {t.WANTED.name: gaps}

    def _decoded(self, request: Request, tensor: t.Tensor) -> list[str]:
        texts, limit = [], self._settings.max_text_bytes
        for item, data in enumerate(request[tensor][:, 0]):
            place = f"{tensor.name}[{item}]"
            if len(data) > limit:
                raise InvalidInput(f"{place}: the text has {len(data)} bytes; the limit is {limit}")
            try:
                texts.append(data.decode())
            except UnicodeDecodeError as error:
                raise InvalidInput(f"{place}: invalid UTF-8 at byte {error.start}") from None
        return texts
