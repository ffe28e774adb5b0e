"""What the console remembers of one browser tab."""

import threading
from collections.abc import Callable
from itertools import count
from pathlib import Path
from uuid import uuid4

from tritonpipe.console.cancellation import LatestRequest
from tritonpipe.console.connection import ConnectionState
from tritonpipe.console.fields import Entry
from tritonpipe.console.form_state import FormState
from tritonpipe.console.metrics import Rates
from tritonpipe.console.snippets import FileStore
from tritonpipe.console.target import Target
from tritonpipe.contract.tensors import Tensor


class SessionState:
    def __init__(self, target: Target, folder: Path) -> None:
        self.connection = ConnectionState(target)
        self.lists_stages = False
        self.rates = Rates()
        self.file_store = FileStore(folder / uuid4().hex[:8])
        """Its own, so that no other tab can push out a file that its snippets name."""
        self.form: FormState | None = None
        self.forms = count()
        """Counts the forms that have been built for this tab."""
        self.entries: dict[Tensor, Entry] = {}
        """The last value sent for each input, to prefill the form of the next model chosen."""
        self.raw_requests = LatestRequest()
        self._folder = folder
        self._choices = self._choosing = 0
        self._lock = threading.Lock()

    def change(
        self, step: Callable[[ConnectionState], ConnectionState], by_user: bool
    ) -> tuple[ConnectionState, ConnectionState] | None:
        """The connection before and after `step`, or None if a later choice has overtaken it.

        A step may wait long for a server that hangs, so no step waits for another.
        """
        with self._lock:
            if by_user:
                self._choosing = self._choices = self._choices + 1
            elif self._choosing:
                return None
            old, choices = self.connection, self._choices
        new = old
        try:
            new = step(old)
        finally:
            with self._lock:
                if latest := choices == self._choices:
                    self.connection, self._choosing = new, 0
        return (old, new) if latest else None

    def close(self) -> None:
        if self.form:
            self.form.clear()
        self.raw_requests.cancel()
        self.file_store.remove()

    def __deepcopy__(self, memo: object) -> "SessionState":
        """Gradio deep-copies the initial state for each browser tab, which must start afresh."""
        return SessionState(self.connection.target, self._folder)
