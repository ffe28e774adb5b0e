"""Token ids to logits or embeddings, for many texts at once."""

import logging
import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from tritonpipe.contract.settings import ClassifierSettings
from tritonpipe.contract.tensors import Array
from tritonpipe.errors import blame
from tritonpipe.models.texts import TextCard
from tritonpipe.networks.engines.interface import Example
from tritonpipe.networks.loaders import hub_text
from tritonpipe.networks.out_of_memory import halving_on_oom
from tritonpipe.networks.process import release_memory
from tritonpipe.networks.thread_pool import ThreadPool
from tritonpipe.tasks.text import text_task
from tritonpipe.text.batching import Budget, plan_batches, share_out
from tritonpipe.text.readout import Question, Readout
from tritonpipe.text.rows import TokenRow

_PADDED_CPU = Budget(texts=64, tokens=2048, padding=48)
_PACKED_CPU = Budget(texts=64, tokens=2048, padding=1024)
_CUDA = Budget(texts=256, tokens=16384, padding=4096)
_GRAPH_LENGTHS = (16, 32, 64, 128, 256, 512)
_LEAST_TOKENS_PER_WORKER = 80
# A request is heavy if its texts of over `_LONG_TEXT` tokens have over `_HEAVY_TOKENS` in all.
# Where its items became more sequences than one each, the short ones count too.
_LONG_TEXT, _HEAVY_TOKENS = 256, 2048

log = logging.getLogger(__name__)


class TextRunner:
    def __init__(self, card: TextCard, settings: ClassifierSettings, device: torch.device) -> None:
        self._network = network = hub_text.load(card, settings, device)
        self.limits, self.classes, self.runtime = network.limits, network.classes, network.runtime
        self._body = network.body
        self.graph_count = 0
        task = text_task(settings.task)
        self._packs = packs = network.is_bert and not self.runtime.engine.static_shapes
        budget = _CUDA if self.runtime.cuda else _PACKED_CPU if packs else _PADDED_CPU
        # A model with no padding token can't tell where a text ends, and takes one at a time.
        texts = 1 if network.pad_id is None else settings.max_batch_size or budget.texts
        self._budget = replace(budget, texts=texts, padding=budget.padding if network.pads else 0)
        # Each graph keeps its output, and a vocabulary's logits at every position are gigabytes.
        vocabulary_wide = task.vocabulary_wide and not network.is_bert
        # Nor can a graph hold the search for an end token.
        capturable = not vocabulary_wide and network.end_id is None
        engine = self.runtime.engine
        if engine.static_shapes and network.pads and capturable:
            with torch.inference_mode():
                self._body, self.graph_count = engine.capture(network.body, self._examples())
        splits = packs and not task.per_token and self.runtime.threads > 1
        # A pool each, so that other requests never queue behind a heavy one.
        self._pool = ThreadPool() if splits else None
        self._heavy_pool = ThreadPool() if splits else None
        # Only our own pass is known to keep no state between calls. Any other runs a batch at a
        # time, so a heavy request and the others take turns.
        self._turn = nullcontext() if network.is_bert else threading.Lock()

    def is_heavy(self, rows: Sequence[TokenRow], items: int) -> bool:
        """Whether the rows of so many items take long, and may run beside other requests."""
        shortest = _LONG_TEXT if len(rows) == items else 0
        tokens = sum(len(row.ids) for row in rows if len(row.ids) > shortest)
        return tokens > _HEAVY_TOKENS and not self.runtime.cuda

    def _examples(self) -> Iterator[Example]:
        """An input for every length that serving can ask for, the longest first."""
        for length in reversed(self._graph_lengths):
            ids = torch.ones(1, length, dtype=torch.int64, device=self.runtime.device)
            texts = max(1, min(self._budget.texts, self._budget.tokens // length))
            yield (ids, ids, torch.zeros_like(ids)), texts

    @cached_property
    def _graph_lengths(self) -> list[int]:
        """Texts are padded to the first of these that holds them. Longer ones run eagerly."""
        return sorted({min(length, self.limits.tokens) for length in _GRAPH_LENGTHS})

    @torch.inference_mode()
    def warm_up(self) -> None:
        ones = np.ones(min(8, self.limits.tokens), np.int64)
        ids = np.append(ones[1:], self._network.end_id or 1)
        self._network.head(self._states([TokenRow(ids, ones)]))

    @torch.inference_mode()
    def logits(self, rows: Sequence[TokenRow], *, heavy: bool = False) -> list[Array]:
        """Each text's logits, from a model that classifies whole texts, or its embedding."""
        results: dict[int, Array] = {}

        def run(share: Sequence[int]) -> None:
            for indices, states in self._passes([rows[index] for index in share]):
                logits = self._network.head(states).cpu().numpy()
                results.update(zip((share[index] for index in indices), logits, strict=True))

        pool = self._heavy_pool if heavy else self._pool
        if pool and (shares := self._shares(rows, pool.count)):
            pool.map(run, shares)
        else:
            run(range(len(rows)))
        return [results[index] for index in range(len(rows))]

    @staticmethod
    def _shares(rows: Sequence[TokenRow], workers: int) -> list[list[int]] | None:
        """Each worker's texts. None if uneven, or too few to pay for reading the weights again."""
        lengths = [len(row.ids) for row in rows]
        shares = share_out(lengths, workers)
        sums = [sum(lengths[index] for index in share) for share in shares]
        return shares if min(sums) >= max(_LEAST_TOKENS_PER_WORKER, 0.8 * max(sums)) else None

    @torch.inference_mode()
    def read(self, rows: Sequence[TokenRow], questions: Sequence[Question]) -> list[Readout]:
        """Each text's predictions at its wanted positions, from a per-token model."""
        results: dict[int, Readout] = {}
        for indices, states in self._passes(rows):
            for index, text_states in zip(indices, states, strict=True):
                wanted = torch.from_numpy(np.flatnonzero(np.asarray(rows[index].wanted)))
                logits = self._network.head(text_states[wanted.to(states.device)])
                best, ids = logits.topk(questions[index].best)
                scores = (best - logits.logsumexp(dim=1, keepdim=True)).exp()
                results[index] = Readout(
                    logits.cpu().numpy() if questions[index].logits else None,
                    ids.cpu().numpy(),
                    scores.cpu().numpy(),
                )
        return [results[index] for index in range(len(rows))]

    def _passes(self, rows: Sequence[TokenRow]) -> Iterator[tuple[list[int], Tensor]]:
        def one_pass(indices: list[int]) -> tuple[list[int], Tensor]:
            return indices, self._states([rows[index] for index in indices])

        groups = defaultdict(list)  # Rows that may share a batch.
        for index, row in enumerate(rows):
            ends = 0 if self._network.end_id is None else (row.ids == self._network.end_id).sum()
            groups[row.positions is None, ends].append(index)
        for group in groups.values():
            lengths = [self._padded(len(rows[index].ids)) for index in group]
            for batch in plan_batches(lengths, self._budget):
                yield from halving_on_oom(one_pass, [group[member] for member in batch])

    def _padded(self, length: int) -> int:
        captured = self._graph_lengths if self.graph_count else ()
        return next((padded for padded in captured if padded >= length), length)

    def _states(self, rows: list[TokenRow]) -> Tensor:
        length = self._padded(max(len(row.ids) for row in rows))
        planes = np.zeros((5, len(rows), length), np.int64)
        planes[0] = self._network.pad_id or 0
        for index, row in enumerate(rows):
            pooled = row.mask if row.wanted is None else row.mask & row.wanted
            for plane, values in enumerate((row.ids, row.mask, row.types, row.positions, pooled)):
                if values is not None:
                    planes[plane, index, : len(values)] = values
        *inputs, kept = torch.from_numpy(planes).to(self.runtime.device)
        packing = {"lengths": [len(row.ids) for row in rows]} if self._packs else {}
        given = inputs[: 3 if rows[0].positions is None else 4]
        with self._turn:
            states = self._body(*given, **packing)["states"]
        return self._network.pool(states, inputs[1], kept) if self._network.pool else states


def load_text_runner(settings: ClassifierSettings, root: Path, device: torch.device) -> TextRunner:
    card = text_task(settings.task).describe(settings, root, weights=True)
    with blame(settings.model):
        runner = TextRunner(card, settings, device)
        runner.warm_up()
    release_memory()
    graphs = f", {runner.graph_count} CUDA graphs" if runner.graph_count else ""
    log.info("at most %d tokens, %s%s", card.max_tokens, runner.runtime, graphs)
    return runner
