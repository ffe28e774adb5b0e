"""Texts or pairs in; token ids out."""

import os
from collections.abc import Sequence

import numpy as np

from tritonpipe.contract import tensors as t
from tritonpipe.contract.settings import DEFAULT_TEXT_TASK
from tritonpipe.errors import InvalidInput, blame
from tritonpipe.stages.rows import check_total_bytes, padded, total_bytes
from tritonpipe.stages.stage import Context, Reply, Request, SimpleStage
from tritonpipe.tasks.text import TextOptions, text_task
from tritonpipe.text.sequences import SequenceLayout, TextInput
from tritonpipe.text.tokenizing import Tokens

_HEAVY_BYTES = 2**18


class Tokenizer(SimpleStage):
    def __init__(self, context: Context) -> None:
        os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")  # This stage scales by instances.
        task = text_task(context.parameters.get("task", DEFAULT_TEXT_TASK).lower())
        self._settings = task.tokenizer_settings.from_parameters(context.parameters)
        self._task = task(task.describe(self._settings, context.models_root), self._settings)
        self._counts_sequences = t.SEQUENCE_COUNT.name in (out.name for out in context.outputs)
        self._tokenizer = self._task.tokenizer
        self.settled = self._task.settled()
        self._tokenizer.encode(TextInput("warm up"))

    def answer(self, request: Request) -> Reply:
        options = self._task.read_options(request.parameters)
        self._task.check_request(request.items, options)
        check_total_bytes(request.inputs.values(), self._settings.max_request_bytes)
        request.defer_if(total_bytes(request.inputs.values()) > _HEAVY_BYTES)
        texts = zip(self._decoded(request, t.TEXT), self._pairs(request), strict=True)
        inputs = [self._task.inputs_for(text, pair, options) for text, pair in texts]
        size = sum(len(each.text) + len(each.pair or "") for item in inputs for each in item)
        request.defer_if(size > _HEAVY_BYTES)
        items = self._tokenized(inputs, self._windows_wanted(options))
        truncated = [any(tokens.truncated for tokens in item) for item in items]
        if not options.truncate and any(truncated):
            raise InvalidInput(
                f"{t.TEXT.name}[{truncated.index(True)}]: too long; expected at most "
                f"{self._tokenizer.max_tokens} tokens, since truncate is false"
            )
        layout = SequenceLayout(list(map(len, items)))
        return {name: layout.fold(values) for name, values in self._tensors(items).items()} | {
            t.TRUNCATED.name: np.array(truncated)[:, None],
            t.SEQUENCE_COUNT.name: np.array(layout.counts, np.int32)[:, None],
        }

    def _windows_wanted(self, options: TextOptions) -> bool:
        if (options.long_text or self._settings.long_text or self._task.long_text) != "window":
            return False
        if not self._task.merges_windows:
            raise InvalidInput(f"parameter long_text: {self._settings.task} does not take window")
        if not self._counts_sequences:
            raise InvalidInput(
                "parameter long_text: window needs a newer model repository; render it again with "
                "`tritonpipe render`"
            )
        return True

    def _tokenized(
        self, inputs: Sequence[Sequence[TextInput]], in_windows: bool
    ) -> list[list[Tokens]]:
        """Each item's token sequences."""
        items: list[list[Tokens]] = [[] for _ in inputs]
        length = (
            self._settings.window_tokens or self._task.window_tokens or self._tokenizer.max_tokens
        )
        left = limit = self._settings.max_windows
        for index, sequences in enumerate(items):
            for given in inputs[index]:
                tokens = self._tokenizer.encode(given)
                if not (in_windows and tokens.truncated):
                    sequences.append(tokens)
                elif windows := self._tokenizer.windows(given, length, left):
                    sequences += windows
                    left -= len(windows)
                else:
                    raise InvalidInput(
                        f"{t.TEXT.name}[{index}]: the request needs over {limit} windows. Send "
                        "fewer or shorter texts, or raise max_windows"
                    )
        return items

    def _tensors(self, items: Sequence[Sequence[Tokens]]) -> Reply:
        """A row for each sequence: the network's inputs, and what the task says of each token."""
        rows = []
        for index, sequences in enumerate(items):
            with blame(f"{t.TEXT.name}[{index}]"):
                for tokens in sequences:
                    mask = np.ones(len(tokens.ids))
                    rows.append((tokens.ids, mask, tokens.type_ids, *self._task.mark(tokens)))
        tensors = (t.TOKEN_IDS, t.ATTENTION_MASK, t.TOKEN_TYPE_IDS, *self._task.marks)
        return {
            tensor.name: padded(column, t.numpy_type(tensor.datatype))
            for tensor, column in zip(tensors, zip(*rows, strict=True), strict=True)
        }

    def _pairs(self, request: Request) -> Sequence[str | None]:
        if t.TEXT_PAIR not in request:
            return [None] * request.items
        pairs = self._decoded(request, t.TEXT_PAIR)
        if any(pairs) and not self._task.takes_pairs:
            raise InvalidInput(
                f"{t.TEXT_PAIR.name}: expected none; {self._task.answers} are found in one text"
            )
        return pairs if self._task.needs_pair else [pair or None for pair in pairs]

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
