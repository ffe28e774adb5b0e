"""Token ids in; each text's logits out."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tritonpipe.contract.settings import DEFAULT_TEXT_TASK
from tritonpipe.contract.tensors import PREDICTIONS, WANTED
from tritonpipe.stages.stage import Context, Reply, Request, Stage
from tritonpipe.tasks.text import text_task
from tritonpipe.text.rows import TokenRow, token_rows
from tritonpipe.text.scores import check_finite_output
from tritonpipe.text.sequences import SequenceLayout


@dataclass(frozen=True)
class SequenceJob:
    rows: list[TokenRow]
    layout: SequenceLayout
    heavy: bool


class Classifier(Stage[SequenceJob]):
    def __init__(self, context: Context) -> None:
        from tritonpipe.networks.runtime import claim_device
        from tritonpipe.networks.text_runner import load_text_runner

        task = text_task(context.parameters.get("task", DEFAULT_TEXT_TASK).lower())
        settings = task.network_settings.from_parameters(context.parameters)
        device = claim_device(context.device, context.threads)
        self._runner = load_text_runner(settings, context.models_root, device)
        self.network = self._runner.runtime.labels(settings, context.models_root)

    def prepare(self, request: Request) -> SequenceJob:
        layout = SequenceLayout.of(request.inputs)
        inputs = layout.unfold(request.inputs)
        rows = token_rows(inputs, self._runner.limits, per_token=WANTED in request)
        request.defer_if(heavy := self._runner.is_heavy(rows, request.items))
        return SequenceJob(rows, layout, heavy)

    def run(self, jobs: Sequence[SequenceJob]) -> list[Reply]:
        rows = [row for job in jobs for row in job.rows]
        logits = np.array(self._runner.logits(rows, heavy=any(job.heavy for job in jobs)))
        check_finite_output(logits)
        shares = np.split(logits, np.cumsum([len(job.rows) for job in jobs])[:-1])
        return [
            {PREDICTIONS.name: job.layout.fold(own)} for job, own in zip(jobs, shares, strict=True)
        ]
