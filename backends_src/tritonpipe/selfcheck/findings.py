"""One form for the answers of every task, and how far apart two answers are."""

import json
from statistics import median
from typing import NamedTuple

from tritonpipe.contract.results import Detections, TextResult
from tritonpipe.tasks.task import CLASSIFIER

SCORE_THRESHOLD = 0.25
"""For detectors, served and plain."""
_COMPARED = 10
_SURE = 0.9


class ScoredItem(NamedTuple):
    """A detection, a label, an entity, a word for a mask, or one value of an embedding."""

    name: str
    score: float
    box: tuple[float, ...] = ()
    """x1, y1, x2, y2, as fractions of the picture."""


def read_findings(answer: str) -> list[ScoredItem]:
    """From a pipeline's `DETECTIONS`, `RESULT` or `EMBEDDING`."""
    fields = json.loads(answer)
    if "embedding" in fields:
        return vector_findings(fields["embedding"])
    if "detections" in fields:
        found = Detections.from_json(answer)
        sides = (found.width, found.height) * 2
        return [
            ScoredItem(str(d.class_id), d.score, tuple(map(lambda a, b: a / b, d.box, sides)))
            for d in found.detections
        ]
    result: TextResult = CLASSIFIER.read(answer, None)
    labels = (label for ranking in result.rankings()[:1] for label in ranking.labels)
    return [
        *(ScoredItem(label.label, label.score) for label in labels),
        *(ScoredItem(f"{s.label} {s.start}:{s.end}", s.score) for s in result.spans() or ()),
    ]


def vector_findings(vector: list[float]) -> list[ScoredItem]:
    """One for each value of a unit vector, scaled so that a typical one is 0.5, like a score."""
    scale = len(vector) ** 0.5 / 2
    return [ScoredItem(str(index), scale * value) for index, value in enumerate(vector)]


def difference(first: list[ScoredItem], second: list[ScoredItem]) -> float:
    """How far a score or a box's edge is from its counterpart in the other answer.

    The best finding, and every sure one, must have a counterpart by name and score. Otherwise the
    median counts, because rounding alone can move an entity's end, or make NMS keep another of two
    nearly equal boxes.
    """
    return max(_one_way(first, second), _one_way(second, first))


def _one_way(findings: list[ScoredItem], others: list[ScoredItem]) -> float:
    best = sorted(findings, key=lambda finding: -finding.score)[:_COMPARED]
    typical = median([_to_nearest(finding, others, boxes=True) for finding in best] or [0])
    needed = [finding for finding in best if finding is best[0] or finding.score >= _SURE]
    return max([typical, *(_to_nearest(finding, others, boxes=False) for finding in needed)])


def _to_nearest(finding: ScoredItem, others: list[ScoredItem], *, boxes: bool) -> float:
    # A finding with no counterpart is as far off as its score is from being left out.
    gaps = [finding.score - SCORE_THRESHOLD * bool(finding.box)]
    for other in others:
        if other.name == finding.name:
            edges = zip(finding.box, other.box, strict=True) if boxes else ()
            pairs = [(finding.score, other.score), *edges]
            gaps.append(max(abs(ours - theirs) for ours, theirs in pairs))
    return min(gaps)
