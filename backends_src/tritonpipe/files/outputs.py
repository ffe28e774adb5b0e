"""What keeps an output file from destroying an input, or an earlier output too soon."""

import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import Protocol
from uuid import uuid4

from tritonpipe.contract.results import Result
from tritonpipe.errors import InvalidInput, TritonpipeError
from tritonpipe.files.batches import BatchItem
from tritonpipe.files.texts import STDIN


class ResultWriter(Protocol):
    """It leaves `path` alone until it has something to put there."""

    path: Path

    def write(self, item: BatchItem, outcome: Result | TritonpipeError) -> None: ...

    def close(self) -> list[str]:
        """Finish the file, also after an interruption. Gives notes on it for the user."""


def identity(path: Path) -> object:
    """Equal for all names of one file: links of both kinds, and `-` for a redirected stdin."""
    try:
        status = os.fstat(sys.stdin.fileno()) if path == STDIN else path.stat()
    except (OSError, ValueError):
        return os.path.realpath(path)
    return status.st_dev, status.st_ino


def check_output(out: Path, inputs: Iterable[Path]) -> None:
    """Refuse a file that is one of `inputs`, or that can't be written. Makes its folder."""
    real = Path(os.path.realpath(out))
    with _writing(out):
        if real.exists():
            its = identity(real)
            if same := next((path for path in inputs if identity(path) == its), None):
                name = "on stdin" if same == STDIN else same
                raise InvalidInput(f"--out {out} would replace the input {name}")
            if not real.is_file():
                what = "a folder" if real.is_dir() else "not a regular file"
                raise InvalidInput(f"can't write {out}: it is {what}")
            real.open("ab").close()
        else:
            real.parent.mkdir(parents=True, exist_ok=True)
            real.open("xb").close()
            real.unlink()
    check_folder(real.parent)


def check_folder(folder: Path) -> None:
    """Make the folder, and refuse one that takes no new files."""
    with _writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=folder).close()


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A new file to write, which then takes the place of `path` in one step.

    A program that is still reading the old file, as in `cat a.csv | … --out a.csv`, gets all of it.
    """
    real = path.resolve()
    draft = real.with_name(f".{uuid4().hex}.tmp")
    try:
        with _writing(path):
            draft.touch()
            if real.exists():
                shutil.copymode(real, draft)
            yield draft
            draft.replace(real)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except FileExistsError as error:
        raise InvalidInput(f"can't write {path}: {error.filename} is not a folder") from error
    except OSError as error:
        raise InvalidInput(f"can't write {path}: {error.strerror or error}") from error
