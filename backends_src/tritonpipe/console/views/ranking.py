"""A reranker's documents, best first."""

from tritonpipe.console.markup import Html, joined, table
from tritonpipe.console.views.labels import truncation
from tritonpipe.console.views.scene import Scene
from tritonpipe.contract import tensors as t
from tritonpipe.tasks.rerank import Rerank, ranked
from tritonpipe.tasks.task import RERANKER


def draw_ranking(scene: Scene, by_hand: bool) -> Html | None:
    if not (scene.pairs and scene.outputs.keys() >= RERANKER.output_names):
        return None
    rows = (
        {tensor.name: scene.outputs[tensor.name][index] for tensor in Rerank.outputs}
        for index in range(len(scene.outputs[t.SCORE.name]))
    )
    documents = ranked(scene.pairs, map(Rerank.from_tensors, rows))
    listed = (
        (rank, item.document + " (cut)" * item.truncated, item.index, f"{item.score:.4f}")
        for rank, item in enumerate(documents, 1)
    )
    return joined([table(("rank>", "document", "index>", "score>"), listed), truncation(scene)])
