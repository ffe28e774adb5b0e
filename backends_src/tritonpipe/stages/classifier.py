"""Token ids in; logits out."""

import logging
from collections.abc import Sequence

import numpy as np

from tritonpipe.contract.settings import ClassifierSettings
from tritonpipe.contract.tensors import PREDICTIONS
from tritonpipe.errors import blame
from tritonpipe.models.texts import describe_text_model
from tritonpipe.stages.stage import Context, Reply, Request, Stage
from tritonpipe.text.rows import TokenRow, token_rows

log = logging.getLogger(__name__)


class Classifier(Stage[list[TokenRow]]):
    def __init__(self, context: Context) -> None:
        from tritonpipe.networks.graphs import recorder_for
        from tritonpipe.networks.runtime import claim
        from tritonpipe.networks.text_runner import TextRunner

        settings = ClassifierSettings.from_parameters(context.parameters)
        card = describe_text_model(settings, context.models_root, weights=True)
        device = claim(context.gpu, context.threads)
        with blame(settings.model):
            self._runner = TextRunner(card, settings, device, recorder_for(device))
        self._runner.warm_up()
        log.info("at most %d tokens, %s", card.max_tokens, self._runner.runtime)

    def prepare(self, request: Request) -> list[TokenRow]:
        return token_rows(request.inputs, self._runner.limits)

    def run(self, jobs: Sequence[list[TokenRow]]) -> list[Reply]:
        logits = iter(self._runner.logits([row for job in jobs for row in job]))
        return [{PREDICTIONS.name: np.array([next(logits) for _ in job])} for job in jobs]
