"""What the console remembers of one browser tab."""

import threading
from itertools import count

from tritonpipe.console.connection import ConnectionState
from tritonpipe.console.fields import Entry
from tritonpipe.console.metrics import Rates
from tritonpipe.console.target import Target
from tritonpipe.contract.tensors import Tensor


class SessionState:
    def __init__(self, target: Target) -> None:
        self.connection = ConnectionState(target)
        self.lock = threading.Lock()
        """Held while `connection` is replaced, so that a slow poll can't undo a choice."""
        self.rates = Rates()
        self.forms = count()
        """Counts the forms that have been built for this tab."""
        self.entries: dict[Tensor, Entry] = {}
        """The last value sent for each input, to prefill the form of the next model chosen."""

    def __deepcopy__(self, memo: object) -> "SessionState":
        """Gradio deep-copies the initial state for each browser tab, which must start afresh."""
        return SessionState(self.connection.target)
