"""Token ids in; predictions for each position out. Only what is asked for leaves the device."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tritonpipe.contract import tensors as t
from tritonpipe.contract.settings import DEFAULT_TEXT_TASK
from tritonpipe.errors import InvalidInput
from tritonpipe.stages.rows import padded
from tritonpipe.stages.stage import Context, Reply, Request, Stage
from tritonpipe.tasks.text import text_task
from tritonpipe.text.readout import Question, Readout
from tritonpipe.text.rows import TokenRow, token_rows
from tritonpipe.text.scores import check_finite_output
from tritonpipe.text.sequences import SequenceLayout

# A ranked class in JSON takes as much room as this many logits.
_LOGITS_PER_RANK = 128


@dataclass(frozen=True)
class TokenJob:
    rows: list[TokenRow]
    wanted: t.Array
    question: Question
    layout: SequenceLayout


class TokenClassifier(Stage[TokenJob]):
    def __init__(self, context: Context) -> None:
        from tritonpipe.networks.runtime import claim_device
        from tritonpipe.networks.text_runner import load_text_runner

        self._task = text_task(context.parameters.get("task", DEFAULT_TEXT_TASK).lower())
        self._settings = self._task.network_settings.from_parameters(context.parameters)
        device = claim_device(context.device, context.threads)
        self._runner = load_text_runner(self._settings, context.models_root, device)
        self.network = self._runner.runtime.labels(self._settings, context.models_root)

    def prepare(self, request: Request) -> TokenJob:
        layout = SequenceLayout.of(request.inputs)
        inputs = layout.unfold(request.inputs)
        rows = token_rows(inputs, self._runner.limits, per_token=True)
        wanted = inputs.get(t.WANTED.name, np.ones(inputs[t.TOKEN_IDS.name].shape, bool))
        options = self._task.read_options(request.parameters)
        ranked = any(map(request.asks_for, self._task.ranked))
        best = min(options.top_labels, self._runner.classes) if ranked else 1
        question = Question(request.asks_for(t.TOKEN_PREDICTIONS), best)

        limit = self._settings.max_logits
        if question.logits and (count := wanted.size * self._runner.classes) > limit:
            # A task that has no ranked outputs reads the logits, so it can't do without them.
            way_out = f"ask for {t.TOKENS.name} alone" if self._task.ranked else "raise max_logits"
            raise InvalidInput(
                f"{t.TOKEN_PREDICTIONS.name} would hold {count} logits; the limit is {limit}. "
                f"Send fewer texts, or {way_out}"
            )
        if ranked and len(wanted) * wanted.sum(axis=1).max() * best > limit // _LOGITS_PER_RANK:
            raise InvalidInput(
                f"parameter top_labels: {options.top_labels} is too many for so many masks; "
                "lower it, or send fewer texts"
            )
        request.defer_if(self._runner.is_heavy(rows, request.items))
        return TokenJob(rows, wanted, question, layout)

    def run(self, jobs: Sequence[TokenJob]) -> list[Reply]:
        rows = [row for job in jobs for row in job.rows]
        found = iter(self._runner.read(rows, [job.question for job in jobs for _ in job.rows]))
        return [self._reply(job, [next(found) for _ in job.rows]) for job in jobs]

    def _reply(self, job: TokenJob, items: list[Readout]) -> Reply:
        for item in items:  # The scores tell of NaN even in logits that stayed on the device.
            check_finite_output(item.best_scores if item.logits is None else item.logits)
        tokens = np.zeros(job.wanted.shape, np.int64)
        tokens[job.wanted] = np.concatenate([item.best_ids[:, 0] for item in items])
        reply: Reply = {t.TOKENS.name: tokens}
        if self._task.ranked:
            ids, scores = self._task.ranked
            reply[ids.name] = padded([item.best_ids for item in items], np.int64)
            reply[scores.name] = padded([item.best_scores for item in items], np.float32)
        if job.question.logits:
            logits = np.zeros((*job.wanted.shape, self._runner.classes), np.float32)
            for row, wanted, item in zip(logits, job.wanted, items, strict=True):
                row[wanted] = item.logits
            reply[t.TOKEN_PREDICTIONS.name] = logits
        return {name: job.layout.fold(values) for name, values in reply.items()}
