"""Runs the embedded Triton as a child process, and leaves nothing behind."""

import os
import secrets
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import urllib3

from tritonpipe.errors import ServerError
from tritonpipe.models.sources import ROOT_VARIABLE
from tritonpipe.server.addresses import Addresses
from tritonpipe.server.installation import find_installation
from tritonpipe.server.log import Log

# Loading a model runs its code, and the others read memory or write files.
_RESTRICTED = "model-repository,shared-memory,trace,logging"
_KEY_HEADER = "tritonpipe-key"
# For requests in flight at shutdown. An idle HTTP connection also makes Triton wait this long.
_GRACE_SECONDS = 10


@dataclass(frozen=True)
class Launch:
    repository: Path
    models: Sequence[str]
    models_root: Path
    addresses: Addresses
    cpu_only: bool = False
    auto_complete: bool = True


@dataclass(frozen=True)
class Triton:
    """A server that is ready."""

    addresses: Addresses
    process: subprocess.Popen[str]
    log: Log
    key: str

    def check_alive(self) -> None:
        if (status := self.process.poll()) is not None:
            how = f"by {signal.Signals(-status).name}" if status < 0 else f"with status {status}"
            raise ServerError(f"Triton stopped {how}\n{self.log.cause()}".strip())


@contextmanager
def embedded_triton(launch: Launch, show: Callable[[str], None]) -> Iterator[Triton]:
    """`show` is given the stages' own log lines, and Triton's errors."""
    installation = find_installation()
    addresses = launch.addresses.reserved()
    key = secrets.token_hex(16)
    regions = f"tritonpipe_{os.getpid()}_{secrets.token_hex(4)}_"
    environment = installation.environment() | {ROOT_VARIABLE: str(launch.models_root)}
    if launch.cpu_only:
        environment["CUDA_VISIBLE_DEVICES"] = ""

    with tempfile.TemporaryDirectory(prefix="tritonpipe-") as backends:
        installation.lay_out_backends(Path(backends))
        process = subprocess.Popen(
            [installation.binary, *_arguments(launch, addresses, backends, key, regions)],
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            # A terminal's Ctrl-C must reach us alone, so that the stages outlive their requests.
            start_new_session=True,
        )
        triton = Triton(addresses, process, Log(process.stdout or (), show), key)
        try:
            _wait_until_ready(triton)
            triton.log.live = True
            yield triton
        finally:
            _stop(triton, regions)


def _arguments(
    launch: Launch, addresses: Addresses, backends: str, key: str, regions: str
) -> list[str]:
    return [
        f"--model-repository={launch.repository.absolute()}",
        f"--backend-directory={backends}",
        f"--backend-config=python,shm-region-prefix-name={regions}",
        "--model-control-mode=explicit",
        *(f"--load-model={name}" for name in launch.models),
        *([] if launch.auto_complete else ["--disable-auto-complete-config"]),
        *(f"--{service}-address={addresses.host}" for service in ("http", "grpc", "metrics")),
        f"--http-port={addresses.http}",
        f"--grpc-port={addresses.grpc}",
        f"--metrics-port={addresses.metrics}",
        f"--http-restricted-api={_RESTRICTED}:{_KEY_HEADER}={key}",
        f"--grpc-restricted-protocol={_RESTRICTED}:{_KEY_HEADER}={key}",
        f"--exit-timeout-secs={_GRACE_SECONDS}",
    ]


def _wait_until_ready(triton: Triton) -> None:
    url = f"{triton.addresses.http_url}/v2/health/ready"
    with urllib3.PoolManager(retries=False, timeout=2) as pool:
        while triton.process.poll() is None and not triton.log.load_failed.wait(0.1):
            with suppress(urllib3.exceptions.HTTPError):
                if pool.request("GET", url).status == 200:
                    return
    _kill(triton.process)  # It would first finish loading the other models.
    raise ServerError(f"Triton could not start:\n{triton.log.cause()}")


def _stop(triton: Triton, regions: str) -> None:
    try:
        if triton.log.live:
            triton.log.live = False
            triton.process.terminate()
            with suppress(subprocess.TimeoutExpired):
                triton.process.wait(_GRACE_SECONDS + 2)
    finally:  # Reached at once on a second Ctrl-C.
        _kill(triton.process)
        for region in Path("/dev/shm").glob(f"{regions}*"):
            region.unlink(missing_ok=True)


def _kill(process: subprocess.Popen[str]) -> None:
    """End Triton and its stages, which share its process group."""
    deadline = time.monotonic() + 3
    with suppress(ProcessLookupError):
        while time.monotonic() < deadline:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            time.sleep(0.02)
