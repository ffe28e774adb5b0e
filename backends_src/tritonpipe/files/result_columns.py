"""A result as the cells of a table."""

from collections.abc import Iterable, Mapping
from typing import Any

from tritonpipe.contract.results import Classification, Detection, Detections, Result, json_values
from tritonpipe.files.tables import unused_name
from tritonpipe.tasks.image_classification import ImageLabels
from tritonpipe.tasks.question_answering import Answers

Cells = dict[str, Any]

ANSWER_COLUMNS = ("answer", "score", "start", "end")
DETECTION_COLUMNS = (
    *("image_width", "image_height", "label", "class_id", "score"),
    *("x1", "y1", "x2", "y2"),
)


def result_object(result: Result) -> Cells:
    """For JSON Lines: all of the result, after the fields of its best label or answer."""
    return {**_ranked(_choices(result)[:1]), **json_values(result)}


def result_rows(result: Result, top: int | None = 1) -> list[Cells]:
    """For CSV: one row, or one for each detection, with the `top` best labels or answers."""
    fields = json_values(result)
    added = fields.pop("outputs", {})
    rows = [fields]
    if isinstance(result, Detections):
        size = {"image_width": result.width, "image_height": result.height}
        cut: Cells = {"crops_truncated": result.crops_truncated} if result.crops_truncated else {}
        rows = [size | _detection(found) | cut for found in result.detections] or [size]
    elif isinstance(result, Classification | Answers):
        cut = {} if isinstance(result, ImageLabels) else {"truncated": result.truncated}
        rows = [_ranked(_choices(result)[:top]) | cut]
    return [row | {unused_name(name, row): value for name, value in added.items()} for row in rows]


def _choices(result: Result) -> list[Cells]:
    if isinstance(result, Answers):
        return [
            dict(zip(ANSWER_COLUMNS, (it.text, it.score, it.start, it.end), strict=True))
            for it in result.answers
        ]
    return list(map(vars, result.labels)) if isinstance(result, Classification) else []


def _ranked(choices: Iterable[Cells]) -> Cells:
    """`label`, `score`, `label_2`, `score_2` and so on."""
    return {
        name if rank == 1 else f"{name}_{rank}": value
        for rank, choice in enumerate(choices, 1)
        for name, value in choice.items()
    }


def _detection(found: Detection) -> Cells:
    cells: Cells = {"label": found.label, "class_id": found.class_id, "score": found.score}
    cells |= zip(("x1", "y1", "x2", "y2"), found.box, strict=True)
    if found.mask:
        cells["mask"] = dict(found.mask)
    for name, attribute in (found.attributes or {}).items():
        if isinstance(attribute, Mapping):
            cells |= {f"{name}_{key}": value for key, value in attribute.items()}
        else:  # A custom step may set any value.
            cells[unused_name(name, cells)] = attribute
    return cells
