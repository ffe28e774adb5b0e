"""Prints the figures that `eval` has measured."""

from collections.abc import Mapping
from functools import singledispatch

from tritonpipe.cli.terminal import out, printable, say, table
from tritonpipe.evaluation import (
    accuracy,
    coco,
    image_accuracy,
    neighbours,
    reranking,
    similarity,
    squad,
)

_HEADLINES = {
    "mask_ap": "mask AP",
    "ap": "AP",
    "accuracy": "accuracy",
    "spearman": "Spearman",
    "map": "MAP",
    "f1": "F1",
}
"""Each type of scores is summed up by the first of these fields that it has a value for."""


def compare(runs: Mapping[str, tuple[object, float]]) -> None:
    """Each precision's scores and seconds, beside those of the first."""
    first, first_seconds = next(iter(runs.values()))
    field = next((name for name in _HEADLINES if getattr(first, name, None) is not None), None)
    if field is None:
        return
    grid = table("precision", f"{_HEADLINES[field]}>", "change>", "seconds>", "speed>")
    for precision, (scores, seconds) in runs.items():
        points, base = 100 * getattr(scores, field), 100 * getattr(first, field)
        speed = f"{first_seconds / seconds:.2f}x"
        grid.add_row(precision, f"{points:.2f}", f"{points - base:+.2f}", f"{seconds:.1f}", speed)
    out.print(grid)


@singledispatch
def report(scores: object, model: str) -> None:
    """Each type of scores has its function below."""
    raise NotImplementedError


@report.register
def _ap(scores: coco.DetectionScores, model: str) -> None:
    rows = {"boxes": ""} | (
        {"masks": "mask_"} if isinstance(scores, coco.SegmentationScores) else {}
    )
    kind = [""] if len(rows) > 1 else []
    grid = table(*kind, "pictures>", "AP>", "AP50>", "AP75>", "small>", "medium>", "large>")
    for title, prefix in rows.items():
        names = ("ap", "ap50", "ap75", "ap_small", "ap_medium", "ap_large")
        values = (getattr(scores, prefix + name) for name in names)
        cells = ("-" if value is None else f"{100 * value:.1f}" for value in values)
        grid.add_row(*([title] if kind else []), str(scores.images), *cells)
    out.print(grid)
    if isinstance(scores, coco.SegmentationScores) and scores.no_mask_ap:
        say(f"No mask AP: {scores.no_mask_ap}")
    if scores.unmatched_labels:
        say(f"Left out, as no class has their name: {', '.join(scores.unmatched_labels)}")


@report.register
def _top(scores: image_accuracy.TopScores, model: str) -> None:
    for rank, share, count in (
        (1, scores.accuracy, scores.correct),
        (image_accuracy.TOP, scores.top5_accuracy, scores.top5_correct),
    ):
        out.print(
            f"Top-{rank} accuracy of {printable(model)} {share:.2%}: {count} of {scores.total}",
            style="bold",
        )
    if scores.ambiguous:
        say(f"Pictures whose name fits several classes, any of which counts: {scores.ambiguous}")
    if not scores.correct:
        say("Nothing was right. If the names are numbers, they were read as the model's class ids.")


@report.register
def _neighbours(scores: neighbours.NeighbourScores, model: str) -> None:
    figures = (
        f"{scores.accuracy:.2%}: {scores.correct} of {scores.total}, in {scores.classes} classes"
    )
    out.print(f"Nearest-neighbour accuracy of {printable(model)} {figures}", style="bold")
    if scores.alone:
        say(f"Pictures that are alone in their class, and so not scored: {scores.alone}")


@report.register
def _accuracy(scores: accuracy.ClassificationScores, model: str) -> None:
    out.print(f"Accuracy {scores.accuracy:.2%}: {scores.correct} of {scores.total}", style="bold")
    grid = table("true \\ predicted", *(f"{printable(label)}>" for label in scores.labels))
    for label, row in zip(scores.labels, scores.confusion, strict=True):
        grid.add_row(printable(label), *map(str, row))
    out.print(grid)


@report.register
def _spearman(scores: similarity.SimilarityScores, model: str) -> None:
    figures = f"{100 * scores.spearman:.1f}, on {scores.total} pairs"
    out.print(f"Spearman correlation of {printable(model)} {figures}", style="bold")


@report.register
def _map(scores: reranking.RerankingScores, model: str) -> None:
    figures = f"{100 * scores.map:.1f}, on {scores.queries} queries"
    out.print(f"MAP of {printable(model)} {figures}", style="bold")
    if scores.left_out:
        say(f"Queries left out, as their documents are all relevant or all not: {scores.left_out}")


@report.register
def _f1(scores: squad.AnswerScores, model: str) -> None:
    figures = f"{100 * scores.f1:.1f}, exact match {100 * scores.exact_match:.1f}"
    out.print(f"F1 of {printable(model)} {figures}, on {scores.total} questions", style="bold")
    if scores.unanswerable:
        say(
            f"Questions with no answer: {scores.unanswerable}. A pipeline gets them right only "
            "with handle_impossible_answer: true"
        )
