"""Temporary files that go away even after SIGKILL: the next start removes them.

A file lock marks the files that are still in use. A process id could not, as containers reuse them.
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
def temp_prefix(folder: Path) -> Iterator[Path]:
    """Yields a unique path prefix in `folder`. All paths that start with it are removed on exit."""
    _remove_stale(folder)
    prefix = folder / f"tritonpipe_{os.getpid()}_{secrets.token_hex(4)}_"
    with Path(f"{prefix}new").open("x") as lock:
        _lock(lock)
        # Locked first, so `_remove_stale` never finds it unlocked.
        Path(lock.name).rename(f"{prefix}{_LOCK}")
        try:
            yield prefix
        finally:
            _remove(prefix)


@contextmanager
def scratch_folder() -> Iterator[Path]:
    if sys.platform == "win32":  # No flock there, and `fetch` and `serve --docker` must still work.
        with tempfile.TemporaryDirectory() as name:
            yield Path(name)
        return
    with temp_prefix(Path(tempfile.gettempdir())) as prefix:
        folder = Path(f"{prefix}files")
        folder.mkdir(mode=0o700)
        yield folder


def _lock(file: IO[str]) -> None:
    """Raises OSError if another process holds the lock."""
    import fcntl

    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)


def _remove_stale(folder: Path) -> None:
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
