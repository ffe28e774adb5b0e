"""Follows a source's files, and has Triton serve each edit that works."""

import shutil
import threading
from collections.abc import Callable
from itertools import count
from pathlib import Path

from tritonpipe.errors import ConfigError, TritonpipeError, Unavailable
from tritonpipe.server.hot_reload import HotReload, without_stand_ins
from tritonpipe.server.preflight import needs_completing, preflight
from tritonpipe.server.snapshots import (
    Snapshot,
    Stamp,
    WatchedSource,
    copy_tree,
    fingerprint,
    stamp,
)
from tritonpipe.server.supervisor import Triton

_LOOK_SECONDS = 0.3


class Watcher:
    def __init__(self, source: WatchedSource, scratch: Path, show: Callable[[str], None]) -> None:
        self._source, self._show = source, show
        self._stopping = threading.Event()
        self._thread: threading.Thread | None = None
        self._folders = (scratch / f"edition{number}" for number in count())
        self._seen = self._stamps()
        self.edition = self._next_edition()
        self.live = scratch / "model_repository"
        """What Triton reads."""
        copy_tree(self.edition.folder, self.live)
        self._completing = any(map(needs_completing, self.edition.models.values()))

    def start(self, triton: Triton) -> None:
        self._thread = threading.Thread(target=self._follow, args=[triton], daemon=True)
        self._thread.start()

    def stop(self) -> None:
        """Take up no more edits. A reload that has begun ends with Triton."""
        self._stopping.set()

    def close(self) -> None:
        """Wait for the last writes to the scratch folder, though not for a download."""
        if self._thread:
            self._thread.join(2)

    def _follow(self, triton: Triton) -> None:
        before = self._seen
        while not self._stopping.wait(_LOOK_SECONDS):
            now = self._stamps()
            # Files that are still changing are being saved.
            if now == before != self._seen:
                self._seen = now
                try:
                    self._reload_through_a_restart(triton)
                except Exception as error:
                    if not self._stopping.is_set():
                        self._report(error)
            before = now

    def _reload_through_a_restart(self, triton: Triton) -> None:
        """Through one only, for the edit may be what brings Triton down."""
        try:
            self._reload(triton)
        except Unavailable:
            while not triton.control.ready():
                if self._stopping.wait(_LOOK_SECONDS):
                    return
            self._reload(triton)

    def _reload(self, triton: Triton) -> None:
        spare = edition = self._next_edition()
        try:
            for model in filter(needs_completing, edition.models.values()):
                if not self._completing:
                    raise ConfigError(
                        f"{model.name}: its config is left for Triton to complete; "
                        "write it out in full, or start serve again"
                    )
            switch = HotReload(triton, self.live, self.edition, edition)
            if switch.changed or switch.removed:
                with triton.reloading(superseded=lambda: self._stamps() != self._seen):
                    switch.apply()
            spare, self.edition = self.edition, edition
        finally:
            shutil.rmtree(spare.folder)
        news = {"Reloaded": switch.changed, "Unloaded": switch.removed}
        lines = [f"{verb} {', '.join(names)}." for verb, names in news.items() if names]
        self._show(" ".join(lines) or "No model has changed.")

    def _next_edition(self) -> Snapshot:
        source, folder = self._source, next(self._folders)
        try:
            source.write(folder)
            found = preflight(folder, source.root, lambda line: self._show(self._own(line, folder)))
            models = {model.name: model for model in found}
            prints = {name: fingerprint(model, source.root) for name, model in models.items()}
            return Snapshot(folder, models, prints)
        except (TritonpipeError, OSError) as error:
            shutil.rmtree(folder, ignore_errors=True)
            raise ConfigError(self._own(str(error), folder)) from error

    def _report(self, error: Exception) -> None:
        cause = str(error) if isinstance(error, TritonpipeError) else repr(error)
        cause = self._own(without_stand_ins(cause), self.live)
        self._show(f"error: {cause}\nThe edit was not loaded; the old version goes on serving.")

    def _own(self, message: str, copy: Path) -> str:
        """With the user's own paths for those of a private copy."""
        return message.replace(
            f"{copy}/", "" if self._source.is_rendered else f"{self._source.path}/"
        )

    def _stamps(self) -> dict[Path, Stamp]:
        return {path: stamp(path) for path in self._source.files()}
