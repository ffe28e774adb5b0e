"""The options for one Triton server, and the command line that they become."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tritonpipe.contract.access import API_KEY_HEADER
from tritonpipe.contract.logs import LogOptions
from tritonpipe.server.addresses import Addresses

CONTROL_HEADER = "tritonpipe-key"
# These need the control key: loading a model runs code, and the others read memory or write files.
_CONTROL_APIS = "model-repository,shared-memory,trace,logging"

GRACE_SECONDS = 30
"""How long the requests in flight get to finish at shutdown."""
HANG_SECONDS = 20.0


@dataclass(frozen=True)
class Launch:
    repository: Path
    models: Sequence[str]
    """The models to load; empty for all that the repository holds when Triton starts."""
    models_root: Path
    addresses: Addresses
    cpu_only: bool = False
    auto_complete: bool = True
    hang_after: float = HANG_SECONDS
    log: LogOptions | None = None
    api_key: str | None = field(default=None, repr=False)
    control_key: str = field(default_factory=lambda: secrets.token_hex(16), repr=False)

    @property
    def keys(self) -> list[str]:
        return [key for key in (self.api_key, self.control_key) if key]

    def arguments(self) -> list[str]:
        addresses = self.addresses
        restrictions = [f"{_CONTROL_APIS}:{CONTROL_HEADER}={self.control_key}"]
        restrictions += [f"inference:{API_KEY_HEADER}={self.api_key}"] if self.api_key else []
        return [
            f"--model-repository={self.repository.absolute()}",
            "--model-control-mode=explicit",
            *(f"--load-model={name}" for name in self.models or "*"),
            *([] if self.auto_complete else ["--disable-auto-complete-config"]),
            # The server stays ready while one model is loading, so that the others keep their
            # traffic. Each model's own readiness says whether it serves.
            "--strict-readiness=false",
            *(f"--{service}-address={addresses.host}" for service in ("http", "grpc", "metrics")),
            f"--http-port={addresses.http}",
            f"--grpc-port={addresses.grpc}",
            f"--metrics-port={addresses.metrics}",
            *(f"--http-restricted-api={rule}" for rule in restrictions),
            *(f"--grpc-restricted-protocol={rule}" for rule in restrictions),
            f"--exit-timeout-secs={GRACE_SECONDS}",
        ]
