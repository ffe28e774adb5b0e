"""Results, as people read them."""

import math
from base64 import b64encode
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from rich.text import Text

from tritonpipe.cli.terminal import complain, out, print_json, printable, table, with_progress
from tritonpipe.contract.results import (
    Detections,
    LabelScore,
    Result,
    TextResult,
    attribute_names,
    json_members,
    to_json,
)
from tritonpipe.errors import TritonpipeError
from tritonpipe.tasks.image_classification import ImageLabels
from tritonpipe.tasks.image_embedding import Embedding

AnyResult = TypeVar("AnyResult", bound=Result)
_VALUES_SHOWN = 4


def report_pictures(
    files: Sequence[Path],
    results: Iterable[AnyResult | TritonpipeError],
    doing: str,
    as_json: bool,
    show: Callable[[str, AnyResult], None],
) -> Iterator[AnyResult | None]:
    """Print each file's result or error as it comes, and yield the result, or None for an error."""
    for file, result in zip(files, with_progress(results, len(files), doing), strict=True):
        if isinstance(result, TritonpipeError):
            complain(f"{file}: {result}")
            if as_json:
                print_json({"file": str(file), "error": str(result)})
        elif as_json:
            print_json({"file": str(file), **json_fields(result)})
        else:
            show(str(file), result)
        yield None if isinstance(result, TritonpipeError) else result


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
    """For --json. In arrays and custom steps' outputs, bytes become base64 and NaN null."""
    return {name: _for_json(value) for name, value in json_members(result).items()}


def _for_json(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if isinstance(value, Mapping):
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
