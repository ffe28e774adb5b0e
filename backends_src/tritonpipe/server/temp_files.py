"""Temporary files that go away even after SIGKILL: the next start removes them.

A lock tells whose files are still in use. A process id would not, for containers reuse them.
"""

import os
import secrets
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

SHARED_MEMORY = Path("/dev/shm")
_LOCK = "lock"


@contextmanager
def claim(folder: Path) -> Iterator[Path]:
    """The start of a name. All in `folder` whose name starts so is removed afterwards."""
    _sweep(folder)
    prefix = folder / f"tritonpipe_{os.getpid()}_{secrets.token_hex(4)}_"
    with Path(f"{prefix}new").open("x") as lock:
        _lock(lock)
        Path(lock.name).rename(f"{prefix}{_LOCK}")  # So that no sweep ever finds it unlocked.
        try:
            yield prefix
        finally:
            _remove(prefix)


@contextmanager
def scratch_folder() -> Iterator[Path]:
    if sys.platform == "win32":  # Where `fetch` and `serve --docker` also run.
        with tempfile.TemporaryDirectory() as name:
            yield Path(name)
        return
    with claim(Path(tempfile.gettempdir())) as prefix:
        folder = Path(f"{prefix}files")
        folder.mkdir(mode=0o700)
        yield folder


def _lock(file: IO[str]) -> None:
    """Raises OSError if another process has it."""
    import fcntl

    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)


def _sweep(folder: Path) -> None:
    for path in folder.glob(f"tritonpipe_*_{_LOCK}"):
        with suppress(OSError):
            if path.lstat().st_uid == os.getuid():
                with path.open() as lock:
                    _lock(lock)
                    _remove(path.with_name(path.name.removesuffix(_LOCK)))


def _remove(prefix: Path) -> None:
    paths = [path for path in prefix.parent.iterdir() if path.name.startswith(prefix.name)]
    for path in sorted(paths, key=lambda path: path.name.endswith(_LOCK)):
        with suppress(OSError):
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()
