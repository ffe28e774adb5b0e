from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from tritonpipe.cli.terminal import print_json, printable, say
from tritonpipe.repository.check import check_repository
from tritonpipe.repository.reading import DEFAULT_REPOSITORY, model_folders


def command(
    folder: Annotated[Path, Argument(metavar="[DIR]", help="The repository.")] = DEFAULT_REPOSITORY,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Find what is wrong in any Triton model repository, with no server."""
    problems = check_repository(folder)
    errors = sum(problem.severity == "error" for problem in problems)
    counts = {
        "models": len(model_folders(folder)),
        "errors": errors,
        "warnings": len(problems) - errors,
    }
    if as_json:
        print_json(counts | {"problems": [vars(p) | {"file": str(p.file)} for p in problems]})
    else:
        for problem in problems:
            print(printable(problem), flush=True)
        if problems:
            say(
                ", ".join(f"{n} {kind[:-1] if n == 1 else kind}" for kind, n in counts.items())
                + "."
            )
        else:
            say(f"{folder} is valid.")
    raise Exit(1 if errors else 0)
