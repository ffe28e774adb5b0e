"""Results, as people read them."""

from rich.text import Text

from tritonpipe.cli.terminal import out, printable, table
from tritonpipe.contract.results import Classification, Detections, Entities, TextResult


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
    if isinstance(result, Classification):
        scores = "  ".join(f"{item.label} {item.score:.3f}" for item in result.labels[: top or 1])
        out.print(Text.assemble((printable(scores), "bold"), "  ", words, note), soft_wrap=True)
        return
    if isinstance(result, Entities):
        lines = [f"{e.label} {e.score:.3f}  {_one_line(e.text)}" for e in result.entities]
    else:
        lines = ["  ".join(f"{f.token.strip()} {f.score:.3f}" for f in m) for m in result.masks]
    out.print(Text.assemble((words, "bold"), note), soft_wrap=True)
    for line in lines or ["no entities"]:
        out.print(f"  {printable(line)}", soft_wrap=True)


def _one_line(text: str) -> str:
    words = " ".join(text.split())
    return printable(words if len(words) <= 120 else words[:119] + "…")
