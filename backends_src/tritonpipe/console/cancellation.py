"""Ends a request that another thread is waiting on."""

import socket
import threading
from contextlib import suppress


class Cancellation:
    def __init__(self) -> None:
        self.requested = False
        self._socket: socket.socket | None = None

    def watch(self, connection: socket.socket) -> None:
        """Called by the request's own thread, once it has connected."""
        self._socket = connection
        if self.requested:
            self.request()

    def request(self) -> None:
        self.requested = True
        if self._socket:
            with suppress(OSError):  # The request has ended already.
                self._socket.shutdown(socket.SHUT_RDWR)


class LatestRequest:
    """Each request cancels the one before it, so one that hangs holds up no other."""

    def __init__(self) -> None:
        self._latest = Cancellation()
        self._lock = threading.Lock()

    def start(self) -> Cancellation:
        with self._lock:
            self._latest.request()
            self._latest = Cancellation()
            return self._latest

    def cancel(self) -> None:
        self._latest.request()
