"""The best token ids for each mask in; their words out."""

from tritonpipe.contract import results
from tritonpipe.contract import tensors as t
from tritonpipe.contract.settings import ModelSettings
from tritonpipe.models.texts import describe_text_model
from tritonpipe.stages.rows import text_column
from tritonpipe.stages.stage import Context, Reply, Request, SimpleStage
from tritonpipe.text.scores import check_finite_input
from tritonpipe.text.tokenizing import TextTokenizer


class Fillers(SimpleStage):
    def __init__(self, context: Context) -> None:
        card = describe_text_model(
            ModelSettings.from_parameters(context.parameters), context.models_root
        )
        self._tokenizer = TextTokenizer(card.folder, card.tokenizer_options, card.max_tokens)

    def answer(self, request: Request) -> Reply:
        check_finite_input(t.FILLER_SCORES.name, request[t.FILLER_SCORES])
        columns = (t.FILLER_IDS, t.FILLER_SCORES, t.WANTED, t.TRUNCATED)
        found = []
        for ids, scores, gaps, [cut] in zip(*(request[c] for c in columns), strict=True):
            masks = map(self._fillers, ids[: gaps.sum()].tolist(), scores.tolist())
            found.append(results.Fillers(tuple(masks), bool(cut)))
        return {t.RESULT.name: text_column(map(results.to_json, found))}

    def _fillers(self, ids: list[int], scores: list[float]) -> tuple[results.Filler, ...]:
        return tuple(map(results.Filler, map(self._tokenizer.word, ids), ids, scores))
