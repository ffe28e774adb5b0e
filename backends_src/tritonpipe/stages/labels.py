"""Logits in; labels with scores out."""

import numpy as np

from tritonpipe.contract.options import TextOptions
from tritonpipe.contract.results import Classification, to_json
from tritonpipe.contract.settings import ModelSettings
from tritonpipe.contract.tensors import LABEL, PREDICTIONS, RESULT, SCORE, TRUNCATED
from tritonpipe.errors import InvalidInput
from tritonpipe.models.texts import describe_text_model
from tritonpipe.stages.rows import text_column
from tritonpipe.stages.stage import Context, Reply, Request, SimpleStage
from tritonpipe.text.scores import ACTIVATIONS, best_labels, check_finite_input


class Labels(SimpleStage):
    def __init__(self, context: Context) -> None:
        card = describe_text_model(
            ModelSettings.from_parameters(context.parameters), context.models_root
        )
        self._names = card.labels
        self._scores = ACTIVATIONS[card.activation]

    def answer(self, request: Request) -> Reply:
        count = TextOptions.read(request.parameters).top_labels
        logits = request[PREDICTIONS]
        if logits.shape[1] != len(self._names):
            raise InvalidInput(
                f"{PREDICTIONS.name}: expected {len(self._names)} logits, got {logits.shape[1]}"
            )
        check_finite_input(PREDICTIONS.name, logits)
        results = [
            Classification(best_labels(scores, self._names, count), bool(truncated))
            for scores, [truncated] in zip(self._scores(logits), request[TRUNCATED], strict=True)
        ]
        return {
            LABEL.name: text_column(result.label for result in results),
            SCORE.name: np.array([[result.score] for result in results], np.float32),
            RESULT.name: text_column(map(to_json, results)),
        }
