"""Texts or pairs in; token ids out."""

import os

import numpy as np

from tritonpipe.contract import tensors as t
from tritonpipe.contract.settings import TokenizerSettings
from tritonpipe.errors import InvalidInput, blame
from tritonpipe.models.texts import describe_text_model
from tritonpipe.stages.rows import check_total_bytes, padded, total_bytes
from tritonpipe.stages.stage import Context, Reply, Request, SimpleStage
from tritonpipe.tasks.text import text_task
from tritonpipe.text.tokenizing import Tokens

_HEAVY_BYTES = 2**18


class Tokenizer(SimpleStage):
    def __init__(self, context: Context) -> None:
        os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")  # This stage scales by instances.
        self._settings = TokenizerSettings.from_parameters(context.parameters)
        card = describe_text_model(self._settings, context.models_root)
        self._task = text_task(self._settings.task)(card, self._settings)
        self._tokenizer = self._task.tokenizer
        self._tokenizer.encode("warm up")

    def answer(self, request: Request) -> Reply:
        options = self._task.read_options(request.parameters)
        check_total_bytes(request.inputs.values(), self._settings.max_request_bytes)
        request.defer_if(total_bytes(request.inputs.values()) > _HEAVY_BYTES)
        texts = self._decoded(request, t.TEXT)
        pairs = self._decoded(request, t.TEXT_PAIR) if t.TEXT_PAIR in request else [""] * len(texts)
        if any(pairs) and not self._task.takes_pairs:
            raise InvalidInput(
                f"{t.TEXT_PAIR.name}: expected none; {self._task.answers} are found in one text"
            )
        items = list(map(self._tokenizer.encode, texts, pairs))
        truncated = [item.truncated for item in items]
        if not options.truncate and any(truncated):
            raise InvalidInput(
                f"{t.TEXT.name}[{truncated.index(True)}]: too long; expected at most "
                f"{self._tokenizer.max_tokens} tokens, since truncate is false"
            )
        return self._marks(items) | {
            t.TOKEN_IDS.name: padded([item.ids for item in items], np.int64),
            t.ATTENTION_MASK.name: padded([np.ones(len(item.ids)) for item in items], np.int64),
            t.TOKEN_TYPE_IDS.name: padded([item.type_ids for item in items], np.int64),
            t.TRUNCATED.name: np.array(truncated)[:, None],
        }

    def _marks(self, texts: list[Tokens]) -> Reply:
        """What the task says of each token, such as where it wants a prediction."""
        items = []
        for item, tokens in enumerate(texts):
            with blame(f"{t.TEXT.name}[{item}]"):
                items.append(self._task.mark(tokens))
        return {
            tensor.name: padded(rows, t.numpy_type(tensor.datatype))
            for tensor, rows in zip(self._task.marks, zip(*items, strict=True), strict=True)
        }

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
