"""The host and ports that a server listens on."""

import errno
import ipaddress
import socket
from contextlib import ExitStack, suppress
from dataclasses import dataclass

from tritonpipe.errors import ServerError


@dataclass(frozen=True)
class Addresses:
    """A port of 0 stands for any free one."""

    host: str = "127.0.0.1"
    http: int = 8000
    grpc: int = 8001
    metrics: int = 8002
    rest: int | None = None
    """Not Triton's own port, but that of the REST API in front of it, if there is one."""

    @property
    def http_url(self) -> str:
        return f"http://{self._reachable}:{self.http}"

    @property
    def grpc_url(self) -> str:
        return f"grpc://{self._reachable}:{self.grpc}"

    @property
    def metrics_url(self) -> str:
        return f"http://{self._reachable}:{self.metrics}/metrics"

    @property
    def loopback(self) -> bool:
        return ipaddress.ip_address(socket.gethostbyname(self.host)).is_loopback

    @property
    def _reachable(self) -> str:
        return "127.0.0.1" if self.host == "0.0.0.0" else self.host

    def reserved(self) -> "Addresses":
        """A copy with every port chosen and known to be free; Triton checks only after loading."""
        with ExitStack() as stack:
            ports = [
                self._bind(stack.enter_context(socket.socket()), name, getattr(self, name))
                for name in ("http", "grpc", "metrics", "rest")
                if getattr(self, name) is not None
            ]
        return Addresses(socket.gethostbyname(self.host), *ports)

    def _bind(self, listener: socket.socket, name: str, port: int) -> int:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            listener.bind((self.host, port))
            listener.listen()
        except OSError as error:
            if error.errno == errno.EADDRINUSE:
                raise ServerError(
                    f"port {port} on {self.host} is already in use; "
                    f"stop what is using it, or choose another with --{name}-port"
                ) from None
            raise ServerError(f"can't listen on {self.host}:{port}: {error.strerror}") from None
        if port == 0:
            _hold(listener)
        return int(listener.getsockname()[1])


def _hold(listener: socket.socket) -> None:
    """Keep the kernel from giving its port to another program while the models load.

    A connection that the listener's side closes first leaves the port in TIME_WAIT for a minute.
    Only a program that asks for it by number, as Triton does, then gets it.
    """
    with suppress(OSError), socket.create_connection(listener.getsockname(), timeout=1):
        listener.accept()[0].close()


ANY_FREE_PORTS = Addresses(http=0, grpc=0, metrics=0)
