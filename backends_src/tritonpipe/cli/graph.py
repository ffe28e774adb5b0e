from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

from tritonpipe.cli.terminal import printable
from tritonpipe.repository.graph import as_mermaid, as_text, diagrams
from tritonpipe.repository.reading import DEFAULT_REPOSITORY, read_repository


def command(
    folder: Annotated[Path, Argument(metavar="[DIR]", help="The repository.")] = DEFAULT_REPOSITORY,
    model: Annotated[str | None, Option(help="Just this model, and the ensembles in it.")] = None,
    mermaid: Annotated[bool, Option("--mermaid", help="Print a Mermaid flowchart.")] = False,
) -> None:
    """Draw the wiring of any Triton model repository, with no server."""
    drawn = diagrams(read_repository(folder), model)
    # UTF-8 whatever the locale, which may have no arrows.
    echo(printable(as_mermaid(drawn) if mermaid else as_text(drawn)).encode())
