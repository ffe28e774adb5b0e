"""`serve --watch`: polls a spec's or a repository's files, and hot-reloads each valid edit."""

import shutil
import threading
from collections.abc import Callable
from itertools import count
from pathlib import Path

from tritonpipe.errors import ConfigError, TritonpipeError, Unavailable
from tritonpipe.server.hot_reload import HotReload, without_temp_prefix
from tritonpipe.server.preflight import needs_auto_complete, preflight
from tritonpipe.server.snapshots import (
    FileStamp,
    Snapshot,
    WatchedSource,
    copy_tree,
    file_stamp,
    fingerprint,
)
from tritonpipe.server.supervisor import Triton

_POLL_SECONDS = 0.3


class Watcher:
    def __init__(self, source: WatchedSource, scratch: Path, show: Callable[[str], None]) -> None:
        self._source, self._show = source, show
        self._stopping = threading.Event()
        self._thread: threading.Thread | None = None
        self._folders = (scratch / f"snapshot{number}" for number in count())
        self._seen = self._stamps()
        self.snapshot = self._take_snapshot()
        self.live = scratch / "model_repository"
        """The repository that Triton reads."""
        copy_tree(self.snapshot.folder, self.live)
        self._auto_complete = any(map(needs_auto_complete, self.snapshot.models.values()))

    def start(self, triton: Triton) -> None:
        self._thread = threading.Thread(target=self._poll, args=[triton], daemon=True)
        self._thread.start()

    def stop(self) -> None:
        """Stop picking up edits. A reload that is under way ends when Triton stops."""
        self._stopping.set()

    def close(self) -> None:
        """Wait briefly for the last writes to the scratch folder, but not for a whole download."""
        if self._thread:
            self._thread.join(2)

    def _poll(self, triton: Triton) -> None:
        before = self._seen
        while not self._stopping.wait(_POLL_SECONDS):
            now = self._stamps()
            # Reload only when two polls agree: files that still change are being saved.
            if now == before != self._seen:
                self._seen = now
                try:
                    self._reload_with_retry(triton)
                except Exception as error:
                    if not self._stopping.is_set():
                        self._report(error)
            before = now

    def _reload_with_retry(self, triton: Triton) -> None:
        """Retry once if Triton restarts meanwhile; no more, as the edit may be what crashes it."""
        try:
            self._reload(triton)
        except Unavailable:
            while not triton.control.ready():
                if self._stopping.wait(_POLL_SECONDS):
                    return
            self._reload(triton)

    def _reload(self, triton: Triton) -> None:
        unused = snapshot = self._take_snapshot()
        try:
            for model in filter(needs_auto_complete, snapshot.models.values()):
                if not self._auto_complete:
                    raise ConfigError(
                        f"{model.name}: its config is left for Triton to complete; "
                        "write it out in full, or start serve again"
                    )
            reload = HotReload(triton, self.live, self.snapshot, snapshot)
            if reload.changed or reload.removed:
                with triton.reloading(superseded=lambda: self._stamps() != self._seen):
                    reload.apply()
            unused, self.snapshot = self.snapshot, snapshot
        finally:
            shutil.rmtree(unused.folder)
        changes = {"Reloaded": reload.changed, "Unloaded": reload.removed}
        lines = [f"{verb} {', '.join(names)}." for verb, names in changes.items() if names]
        self._show(" ".join(lines) or "No model has changed.")

    def _take_snapshot(self) -> Snapshot:
        source, folder = self._source, next(self._folders)
        try:
            source.write(folder)
            found = preflight(
                folder, source.root, lambda line: self._show(self._with_user_paths(line, folder))
            )
            models = {model.name: model for model in found}
            fingerprints = {name: fingerprint(model, source.root) for name, model in models.items()}
            return Snapshot(folder, models, fingerprints)
        except (TritonpipeError, OSError) as error:
            shutil.rmtree(folder, ignore_errors=True)
            raise ConfigError(self._with_user_paths(str(error), folder)) from error

    def _report(self, error: Exception) -> None:
        cause = str(error) if isinstance(error, TritonpipeError) else repr(error)
        cause = self._with_user_paths(without_temp_prefix(cause), self.live)
        self._show(f"error: {cause}\nThe edit was not loaded; the old version goes on serving.")

    def _with_user_paths(self, message: str, copy: Path) -> str:
        """Replace a private copy's paths in `message` with the user's own."""
        return message.replace(
            f"{copy}/", "" if self._source.is_rendered else f"{self._source.path}/"
        )

    def _stamps(self) -> dict[Path, FileStamp]:
        return {path: file_stamp(path) for path in self._source.files()}
