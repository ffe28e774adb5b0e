"""Results, as people read them."""

import math
from base64 import b64encode
from collections.abc import Sequence
from typing import Any

from rich.text import Text

from tritonpipe.cli.terminal import out, printable, table
from tritonpipe.contract.results import Detections, LabelScore, Result, TextResult, to_json


def show_detections(name: str, found: Detections) -> None:
    count = len(found.detections)
    summary = f"  {found.width}x{found.height}, {count or 'no'} object{'s' * (count != 1)}"
    out.print(Text.assemble((printable(name), "bold"), summary), soft_wrap=True)
    if count:
        grid = table("label", "score>", "x1>", "y1>", "x2>", "y2>")
        for item in found.detections:
            grid.add_row(
                printable(item.label), f"{item.score:.3f}", *(f"{v:.0f}" for v in item.box)
            )
        out.print(grid)


def show_text_result(text: str, result: TextResult, top: int | None = None) -> None:
    """A few lines at most, so that results can be read as they come."""
    words = _one_line(text)
    note = ("  (truncated)" if result.truncated else "", "dim")
    rankings, spans = result.rankings(), result.spans()
    if [ranking.title for ranking in rankings] == [""]:
        scores = _scores(rankings[0].labels[: top or 1])
        out.print(Text.assemble((printable(scores), "bold"), "  ", words, note), soft_wrap=True)
        return
    lines = [_scores(ranking.labels) for ranking in rankings]
    lines += [f"{span.label} {span.score:.3f}  {_one_line(span.text)}" for span in spans or ()]
    out.print(Text.assemble((words, "bold"), note), soft_wrap=True)
    for line in lines or [to_json(json_fields(result)) if spans is None else "no entities"]:
        out.print(f"  {printable(line)}", soft_wrap=True)


def json_fields(result: Result) -> dict[str, Any]:
    """For --json. In the outputs of custom steps, bytes become base64, and NaN becomes null."""
    return vars(result) | ({"outputs": _for_json(dict(result.outputs))} if result.outputs else {})


def _for_json(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _for_json(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_for_json, value))
    if isinstance(value, bytes):
        return b64encode(value).decode()
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _scores(labels: Sequence[LabelScore]) -> str:
    return "  ".join(f"{item.label.strip()} {item.score:.3f}" for item in labels)


def _one_line(text: str) -> str:
    words = " ".join(text.split())
    return printable(words if len(words) <= 120 else words[:119] + "…")
