"""Results, as people read them."""

from collections.abc import Iterable, Sequence

import numpy as np
from rich.text import Text

from tritonpipe.cli.terminal import out, printable, table
from tritonpipe.contract.results import (
    Detections,
    LabelScore,
    TextResult,
    attribute_names,
    json_values,
    to_json,
)
from tritonpipe.tasks.image_classification import ImageLabels
from tritonpipe.tasks.image_embedding import Embedding
from tritonpipe.tasks.question_answering import Answers
from tritonpipe.tasks.rerank import Relevance

_VALUES_SHOWN = 4


def show_image_labels(name: str, result: ImageLabels) -> None:
    out.print(printable(name), style="bold", soft_wrap=True)
    grid = table("score>", "class>", "label")
    for item in result.labels:
        grid.add_row(f"{item.score:.3f}", str(item.class_id), printable(item.label))
    out.print(grid)


def show_embedding(name: str, result: Embedding) -> None:
    first = " ".join(f"{value:.3f}" for value in result.embedding[:_VALUES_SHOWN])
    more = " …" * (len(result) > _VALUES_SHOWN)
    summary = f"  {len(result)} values, norm {np.linalg.norm(result.embedding):.3f}: {first}{more}"
    out.print(Text.assemble((printable(name), "bold"), summary), soft_wrap=True)


def show_detections(name: str, found: Detections) -> None:
    count = len(found.detections)
    summary = f"  {found.width}x{found.height}, {count or 'no'} object{'s' * (count != 1)}"
    out.print(Text.assemble((printable(name), "bold"), summary), soft_wrap=True)
    if count:
        names = attribute_names(found.detections)
        grid = table("label", "score>", "x1>", "y1>", "x2>", "y2>", *map(printable, names))
        for item in found.detections:
            corners = (f"{value:.0f}" for value in item.box)
            attributes = (printable(item.attribute_text(name)) for name in names)
            grid.add_row(printable(item.label), f"{item.score:.3f}", *corners, *attributes)
        out.print(grid)
    for name, left_out in (found.crops_truncated or {}).items():
        out.print(printable(f"{name}: max_crops left out {left_out}"), style="dim")


def show_text_result(text: str, result: TextResult, top: int | None = 1) -> None:
    """A few lines at most, so that results can be read as they come. A `top` of None is all."""
    words = one_line(text)
    note = _cut_note(result)
    rankings, spans = result.rankings(), result.spans()
    if [ranking.title for ranking in rankings] == [""]:
        scores = _scores(rankings[0].labels[:top])
        out.print(Text.assemble((printable(scores), "bold"), "  ", words, note), soft_wrap=True)
        return
    lines = [_scores(ranking.labels) for ranking in rankings]
    lines += [f"{span.label} {span.score:.3f}  {one_line(span.text)}" for span in spans or ()]
    out.print(Text.assemble((words, "bold"), note), soft_wrap=True)
    for line in lines or [to_json(json_values(result)) if spans is None else "no entities"]:
        out.print(f"  {printable(line)}", soft_wrap=True)


def show_answers(question: str, result: Answers) -> None:
    out.print(Text.assemble((one_line(question), "bold"), _cut_note(result)), soft_wrap=True)
    for answer in result.answers:
        words = printable(" ".join(answer.text.split()))
        out.print(f"  {answer.score:.3f}  {words}  [{answer.start}:{answer.end}]", soft_wrap=True)
    if not result.answers:
        out.print("  no answer")


def show_ranking(query: str, documents: Iterable[tuple[str, Relevance]]) -> None:
    out.print(one_line(query), style="bold", soft_wrap=True)
    for document, result in documents:
        line = f"  {result.score:.3f}  {one_line(document)}"
        out.print(Text.assemble(line, _cut_note(result)), soft_wrap=True)


def _cut_note(result: TextResult) -> tuple[str, str]:
    return "  (truncated)" if result.truncated else "", "dim"


def _scores(labels: Sequence[LabelScore]) -> str:
    return "  ".join(f"{item.label.strip()} {item.score:.3f}" for item in labels)


def one_line(text: str) -> str:
    words = " ".join(text.split())
    return printable(words if len(words) <= 120 else words[:119] + "…")
