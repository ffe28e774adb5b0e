from pathlib import Path
from typing import Annotated

from typer import Option

from tritonpipe.cli.terminal import printable, say
from tritonpipe.errors import ConfigError
from tritonpipe.repository.changes import pending_changes
from tritonpipe.repository.reading import DEFAULT_REPOSITORY
from tritonpipe.repository.render import render
from tritonpipe.repository.spec_file import DEFAULT_NAME, find_spec
from tritonpipe.repository.writing import write


def command(
    spec: Annotated[Path, Option(help="The spec.")] = DEFAULT_NAME,
    out: Annotated[
        Path | None, Option(help="The repository. By default model_repository, beside the spec.")
    ] = None,
    check: Annotated[bool, Option("--check", help="Write nothing; fail if it is stale.")] = False,
    force: Annotated[bool, Option("--force", help="Overwrite files edited by hand.")] = False,
) -> None:
    """Write the Triton model repository for a spec."""
    loaded = find_spec(spec)
    files = render(loaded)
    out = out or loaded.folder / DEFAULT_REPOSITORY
    if not check:
        changes = write(files, out, force=force)
        changed = {change.model for change in changes}
        for change in changes:
            if change.is_config and change.new is None and (out / change.model).exists():
                say(f"{out / change.model} is no model now, but has files of yours; move them.")
        say(
            f"Updated {', '.join(sorted(changed))} in {out}."
            if changed
            else f"{out} is up to date."
        )
    elif changes := pending_changes(files, out):
        print(printable("\n".join(change.diff() for change in changes)))
        raise ConfigError(f"{out} is stale; run `tritonpipe render`")
    else:
        say(f"{out} is up to date.")
