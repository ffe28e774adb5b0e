"""`tritonpipe init`: writes the files of a new project."""

from pathlib import Path

from tritonpipe.errors import ConfigError
from tritonpipe.repository.schema import SCHEMA_NAME, schema_text
from tritonpipe.repository.spec_file import DEFAULT_NAME, STARTER


def write_starter(folder: Path) -> Path:
    """The starter spec, and beside it the schema that its first line names."""
    folder.mkdir(parents=True, exist_ok=True)
    spec = folder / DEFAULT_NAME
    try:
        with spec.open("xb") as file:
            # The built-in spec has no timeout, since released programs may queue for long.
            file.write(STARTER.read_bytes().replace(b"# timeout:", b"timeout:"))
    except FileExistsError:
        raise ConfigError(f"{spec} exists already; move it, or name another folder") from None
    (folder / SCHEMA_NAME).write_text(schema_text(), encoding="utf-8")
    return spec
