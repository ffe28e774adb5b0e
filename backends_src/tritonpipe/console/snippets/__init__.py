"""Turns an inference call into curl and Python snippets that work when pasted."""

import hashlib
import re
import shutil
import threading
from pathlib import Path

MAX_INLINE_ELEMENTS = 256
"""A snippet reads a tensor with more elements than this from a file."""
_MOST_FILES = 32


class FileStore:
    """The files that one tab's snippets read. Only the latest are kept, to spare the disk."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._kept: list[Path] = []
        self._lock = threading.Lock()

    def keep(self, name: str, data: bytes) -> Path:
        plain = re.sub(r"[^A-Za-z0-9_.-]+", "_", name)[-80:].lstrip(".") or "file"
        place = self._folder / hashlib.sha256(data).hexdigest()[:8]
        with self._lock:
            place.mkdir(parents=True, exist_ok=True)
            if not (place / plain).exists():
                (place / plain).write_bytes(data)
            self._kept = [*(other for other in self._kept if other != place), place]
            while len(self._kept) > _MOST_FILES:
                shutil.rmtree(self._kept.pop(0), ignore_errors=True)
        return place / plain

    def remove(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)
