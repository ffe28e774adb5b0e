"""Each token's logits in; entities with their places in the text out."""

from tritonpipe.contract import results
from tritonpipe.contract import tensors as t
from tritonpipe.contract.settings import ModelSettings
from tritonpipe.models.texts import describe_text_model
from tritonpipe.stages.rows import text_column
from tritonpipe.stages.stage import Context, Reply, Request, SimpleStage
from tritonpipe.text.entities import find_entities
from tritonpipe.text.scores import check_finite_input, softmax


class Entities(SimpleStage):
    def __init__(self, context: Context) -> None:
        card = describe_text_model(
            ModelSettings.from_parameters(context.parameters), context.models_root
        )
        self._tags = card.labels

    def answer(self, request: Request) -> Reply:
        check_finite_input(t.TOKEN_PREDICTIONS.name, request[t.TOKEN_PREDICTIONS])
        columns = (t.TEXT, t.TOKEN_PREDICTIONS, t.OFFSETS, t.WANTED, t.TRUNCATED)
        found = []
        for [text], logits, offsets, own, [cut] in zip(*(request[c] for c in columns), strict=True):
            entities = find_entities(text.decode(), softmax(logits[own]), offsets[own], self._tags)
            found.append(results.Entities(entities, bool(cut)))
        return {t.RESULT.name: text_column(map(results.to_json, found))}
