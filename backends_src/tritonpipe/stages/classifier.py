"""Token ids in; each text's logits out."""

from collections.abc import Sequence

import numpy as np

from tritonpipe.contract.settings import ClassifierSettings
from tritonpipe.contract.tensors import PREDICTIONS
from tritonpipe.stages.stage import Context, Reply, Request, Stage
from tritonpipe.text.rows import TokenRow, token_rows
from tritonpipe.text.scores import check_finite_output


class Classifier(Stage[list[TokenRow]]):
    def __init__(self, context: Context) -> None:
        from tritonpipe.networks.runtime import claim_device
        from tritonpipe.networks.text_runner import load_text_runner

        settings = ClassifierSettings.from_parameters(context.parameters)
        device = claim_device(context.device, context.threads)
        self._runner = load_text_runner(settings, context.models_root, device)
        self.network = self._runner.runtime.labels(settings, context.models_root)

    def prepare(self, request: Request) -> list[TokenRow]:
        rows = token_rows(request.inputs, self._runner.limits)
        request.defer_if(self._runner.is_heavy(rows))
        return rows

    def run(self, jobs: Sequence[list[TokenRow]]) -> list[Reply]:
        logits = np.array(self._runner.logits([row for job in jobs for row in job]))
        check_finite_output(logits)
        ends = np.cumsum([len(job) for job in jobs])
        return [{PREDICTIONS.name: own} for own in np.split(logits, ends[:-1])]
