"""Results, as people read them."""

from rich.text import Text

from tritonpipe.cli.terminal import out, printable, table
from tritonpipe.contract.results import Classification, Detections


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


def show_classification(text: str, result: Classification, labels: int = 1) -> None:
    """One line, so that results can be read as they come."""
    scores = "  ".join(f"{item.label} {item.score:.3f}" for item in result.labels[:labels])
    words = " ".join(text.split())
    words = words if len(words) <= 120 else words[:119] + "…"
    note = ("  (truncated)" if result.truncated else "", "dim")
    line = Text.assemble((printable(scores), "bold"), "  ", printable(words), note)
    out.print(line, soft_wrap=True)
