"""Writes manifests, over no file but earlier ones."""

from pathlib import Path

from tritonpipe.errors import InvalidInput

HEADING = "# Written by `tritonpipe deploy`.\n"


def save(text: str, out: Path, name: str) -> Path:
    """`out` is the file, or a folder for `name`.yaml."""
    path = out / f"{name}.yaml" if out.is_dir() or not out.suffix else out
    earlier = path.read_bytes() if path.is_file() else b""
    if earlier and HEADING.strip().encode() not in earlier:
        raise InvalidInput(f"{path} is not from `tritonpipe deploy`; choose another --out")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, "utf-8")
    return path
