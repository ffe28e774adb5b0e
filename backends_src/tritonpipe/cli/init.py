import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument

from tritonpipe.cli.terminal import say
from tritonpipe.repository.new_project import write_starter


def command(
    folder: Annotated[Path, Argument(metavar="[DIR]", help="Where to write it.")] = Path(),
) -> None:
    """Write a starter spec, and its JSON Schema for editors."""
    spec = write_starter(folder)
    say(f"Wrote {spec}. Next: tritonpipe serve --spec {shlex.quote(str(spec))}")
