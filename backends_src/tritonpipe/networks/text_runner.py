"""Token ids to logits, for many texts at once."""

import inspect
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import AutoModelForSequenceClassification

from tritonpipe.contract.settings import ClassifierSettings
from tritonpipe.contract.tensors import Array
from tritonpipe.models.texts import TextCard
from tritonpipe.networks.bert import Bert
from tritonpipe.networks.graphs import Forward, Graphed, Outputs, Recorder
from tritonpipe.networks.pretrained import load_pretrained
from tritonpipe.networks.runtime import Runtime, choose_runtime
from tritonpipe.text.batching import Budget, plan_batches
from tritonpipe.text.rows import TokenLimits, TokenRow

_PADDED_CPU = Budget(texts=64, tokens=2048, padding=48)
_PACKED_CPU = Budget(texts=64, tokens=2048, padding=1024)
_CUDA = Budget(texts=256, tokens=16384, padding=4096)
_SHORTEST_GRAPH = 16


class TextRunner:
    def __init__(
        self,
        card: TextCard,
        settings: ClassifierSettings,
        device: torch.device,
        record: Recorder | None,
    ) -> None:
        model = load_pretrained(AutoModelForSequenceClassification, card.folder, "classification")
        config = model.config
        self._pad_id = getattr(config, "pad_token_id", None)
        self._max_tokens = card.max_tokens
        self._graphed = False
        takes = inspect.signature(model.forward).parameters
        self.limits = TokenLimits(
            card.max_tokens,
            model.get_input_embeddings().num_embeddings,
            getattr(config, "type_vocab_size", 0) if "token_type_ids" in takes else 0,
            getattr(config, "max_position_embeddings", 0) if "position_ids" in takes else 0,
        )

        self._forward: Forward
        if Bert.can_run(config):
            self.runtime = choose_runtime(device, settings.precision, harmless=("fp16", "bf16"))
            self._graphed = record is not None
            self._forward = Bert(model, self.runtime, packed=not self._graphed)
            self._forward = Graphed(self._forward, record) if record else self._forward
            budget = _CUDA if self.runtime.cuda else _PACKED_CPU
        else:
            self.runtime = choose_runtime(device, settings.precision)
            self._forward = _as_it_is(model, self.runtime, takes_types=self.limits.types > 0)
            budget = _CUDA if self.runtime.cuda else _PADDED_CPU
        # A model with no padding token can't tell where a text ends, and takes one at a time.
        texts = 1 if self._pad_id is None else settings.max_batch_size or budget.texts
        self._budget = replace(budget, texts=texts)

    def warm_up(self) -> None:
        lengths = {self._padded(2**power) for power in range(10)} if self._graphed else {8}
        for length in sorted(lengths):
            ones = np.ones(min(length, self._max_tokens), np.int64)
            self.logits([TokenRow(ones, ones)])

    def logits(self, rows: Sequence[TokenRow]) -> list[Array]:
        results: dict[int, Array] = {}
        for positioned in (False, True):
            group = [i for i, row in enumerate(rows) if (row.positions is not None) == positioned]
            for batch in plan_batches(
                [self._padded(len(rows[i].ids)) for i in group], self._budget
            ):
                indices = [group[member] for member in batch]
                logits = self._pass([rows[index] for index in indices])
                results.update(zip(indices, logits, strict=True))
        return [results[index] for index in range(len(rows))]

    def _padded(self, length: int) -> int:
        """CUDA graphs take a fixed list of lengths: the powers of two."""
        if not self._graphed:
            return length
        return min(max(_SHORTEST_GRAPH, 1 << (length - 1).bit_length()), self._max_tokens)

    @torch.inference_mode()
    def _pass(self, rows: list[TokenRow]) -> Array:
        length = self._padded(max(len(row.ids) for row in rows))
        planes = np.zeros((3 if rows[0].positions is None else 4, len(rows), length), np.int64)
        planes[0] = self._pad_id or 0
        for index, row in enumerate(rows):
            for plane, values in enumerate((row.ids, row.mask, row.types, row.positions)):
                if values is not None:
                    planes[plane, index, : len(values)] = values
        outputs = self._forward(*torch.from_numpy(planes).to(self.runtime.device))
        return outputs["logits"].float().cpu().numpy()


def _as_it_is(model: Any, runtime: Runtime, takes_types: bool) -> Forward:
    runtime.place(model)

    def forward(
        ids: Tensor, mask: Tensor, types: Tensor, positions: Tensor | None = None
    ) -> Outputs:
        optional = {"token_type_ids": types if takes_types else None, "position_ids": positions}
        given = {name: value for name, value in optional.items() if value is not None}
        with runtime.autocast():
            return {"logits": model(input_ids=ids, attention_mask=mask, **given).logits}

    return forward
