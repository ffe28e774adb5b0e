"""What to serve and how, as Triton's command line."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tritonpipe.contract.access import API_KEY_HEADER
from tritonpipe.server.addresses import Addresses

CONTROL_HEADER = "tritonpipe-key"
# Loading a model runs its code, and the others read memory or write files.
_CONTROL_APIS = "model-repository,shared-memory,trace,logging"

GRACE_SECONDS = 30
"""For the requests in flight at shutdown."""
HANG_SECONDS = 20.0


@dataclass(frozen=True)
class Launch:
    repository: Path
    models: Sequence[str]
    """Empty for all that the repository has at the time."""
    models_root: Path
    addresses: Addresses
    cpu_only: bool = False
    auto_complete: bool = True
    reloads: bool = False
    hang_after: float = HANG_SECONDS
    api_key: str | None = field(default=None, repr=False)
    control_key: str = field(default_factory=lambda: secrets.token_hex(16), repr=False)

    @property
    def keys(self) -> list[str]:
        return [key for key in (self.api_key, self.control_key) if key]

    def arguments(self) -> list[str]:
        addresses = self.addresses
        guards = [f"{_CONTROL_APIS}:{CONTROL_HEADER}={self.control_key}"]
        guards += [f"inference:{API_KEY_HEADER}={self.api_key}"] if self.api_key else []
        return [
            f"--model-repository={self.repository.absolute()}",
            "--model-control-mode=explicit",
            *(f"--load-model={name}" for name in self.models or "*"),
            *([] if self.auto_complete else ["--disable-auto-complete-config"]),
            # An edit that is loading, or has failed to, takes nothing from what is being served.
            *(["--strict-readiness=false"] if self.reloads else []),
            *(f"--{service}-address={addresses.host}" for service in ("http", "grpc", "metrics")),
            f"--http-port={addresses.http}",
            f"--grpc-port={addresses.grpc}",
            f"--metrics-port={addresses.metrics}",
            *(f"--http-restricted-api={guard}" for guard in guards),
            *(f"--grpc-restricted-protocol={guard}" for guard in guards),
            f"--exit-timeout-secs={GRACE_SECONDS}",
        ]
