"""A bar for each label's score, or a table of a regression model's values."""

import re
from collections.abc import Iterable, Sequence

import numpy as np

from tritonpipe.console.markup import Html, bar, joined, note, table, tag
from tritonpipe.console.views.scene import Scene
from tritonpipe.contract.results import Ranking
from tritonpipe.contract.tensors import TRUNCATED_OUTPUT, Array

_MOST_BARS = 10
_SCORES_NAME = re.compile(r"prob|logit|score|predict|softmax", re.IGNORECASE)


def draw_labels(scene: Scene, by_hand: bool) -> Html | None:
    if rankings := scene.result.rankings() if scene.result else ():
        return joined([*map(_ranking, rankings), truncation(scene)])
    if alike := scene.document("labels"):
        scores = [(item["label"], item["score"]) for item in alike["labels"]]
        return joined([_bars_or_values(scores), truncation(scene)])
    theirs = scene.document("label_ids", "scores")
    if theirs and (by_hand or "boxes" not in theirs):
        names = (scene.name(int(class_id)) for class_id in theirs["label_ids"])
        return _bars(zip(names, theirs["scores"], strict=True))
    for name, array in scene.numeric():
        evident = len(scene.outputs) == 1 and _SCORES_NAME.search(name) and array.size > 1
        if array.ndim == 1 and array.dtype.kind == "f" and (by_hand or evident):
            return _from_vector(scene, name, array.astype(np.float64))
    return None


def truncation(scene: Scene) -> Html:
    cut = any(document.get("truncated") is True for document in scene.documents)
    if not (cut or np.any(scene.outputs.get(TRUNCATED_OUTPUT.name, False))):
        return Html()
    advice = " Set long_text to window to have it all read." if scene.offers_windows else ""
    return tag("p", "A text was too long, and the model read only its start.", advice, class_="cut")


def _ranking(ranking: Ranking) -> Html:
    bars = _bars_or_values([(item.label, item.score) for item in ranking.labels])
    return joined([tag("h3", ranking.title), bars]) if ranking.title else bars


def _from_vector(scene: Scene, name: str, values: Array) -> Html | None:
    if not np.isfinite(values).all():
        return None
    if values.size == 1:  # The softmax of one value is 100%, whatever the value.
        return _bars_or_values([(name, values[0])])
    source = name
    if values.min() < 0 or values.max() > 1:
        values = np.exp(values - values.max())
        values, source = values / values.sum(), f"the softmax of {name}"
    best = np.argsort(-values, kind="stable")[:_MOST_BARS]
    bars = _bars((scene.name(int(class_id)), values[class_id]) for class_id in best)
    return joined([bars, note(f"From {source}.")])


def _bars_or_values(scores: Sequence[tuple[object, float]]) -> Html:
    """A bar can't show a regression model's values outside 0..1, so those get a table."""
    if all(0 <= score <= 1 for _, score in scores):
        return _bars(scores)
    return table(("label", "score>"), [(label, f"{score:.3f}") for label, score in scores])


def _bars(scores: Iterable[tuple[object, float]]) -> Html:
    return joined(bar(label, f"{score:.1%}", score=score) for label, score in scores)
