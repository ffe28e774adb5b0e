"""What the console remembers of one browser tab."""

import threading
from itertools import count

from tritonpipe.console.connection import Connection
from tritonpipe.console.fields import Entry
from tritonpipe.console.metrics import Rates
from tritonpipe.console.target import Target
from tritonpipe.contract.tensors import Tensor


class SessionState:
    def __init__(self, target: Target) -> None:
        self.connection = Connection(target)
        self.lock = threading.Lock()
        """Held while `connection` is replaced, so that a slow poll can't undo a choice."""
        self.rates = Rates()
        self.forms = count()
        """Numbers the forms that have been built for it."""
        self.entries: dict[Tensor, Entry] = {}
        """What was last sent, so that a picture follows its sender from one model to the next."""

    def __deepcopy__(self, memo: object) -> "SessionState":
        """Gradio copies the first one for each tab."""
        return SessionState(self.connection.target)
