"""Runs the tritonpipe image in a Docker container, and removes the container afterwards."""

import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import urllib3

from tritonpipe.contract import container_image
from tritonpipe.contract.access import API_KEY_VARIABLE
from tritonpipe.contract.logs import LogEntry, LogOptions
from tritonpipe.errors import ServerError
from tritonpipe.server.addresses import Addresses
from tritonpipe.server.mounts import weight_mounts

_WEIGHTS_VOLUME = "tritonpipe_weights"  # Shared with Compose, so weights are downloaded once.
_FORWARDED_VARIABLES = (container_image.HUB_TOKEN_VARIABLE, "HF_HUB_OFFLINE")
_DEFAULT_LOG = LogOptions()


class Container:
    def __init__(
        self, running: Any, addresses: Addresses, show: Callable[[str], None], log: LogOptions
    ) -> None:
        self.addresses, self._log = addresses, log
        self._running, self._show = running, show
        self._last_lines: deque[str] = deque(maxlen=5)
        self._reader = threading.Thread(target=self._read_log, daemon=True)
        self._reader.start()

    def check_alive(self) -> None:
        from tritonpipe.server.docker_engine import engine_errors

        with engine_errors("find the container"):
            self._running.reload()
        if not (state := self._running.attrs["State"])["Running"]:
            self.finish_log()
            how = "ran out of memory" if state.get("OOMKilled") else "stopped"
            message = f"the container {how}, with exit status {state['ExitCode']}"
            raise ServerError("\n".join([message, *self._last_lines]))

    def wait_until_ready(self) -> None:
        """Has no timeout, as the first start downloads weights. Raises if the container exits."""
        while True:
            self.check_alive()
            with suppress(urllib3.exceptions.HTTPError):
                url = self.addresses.http_url + container_image.READY_ROUTE
                if urllib3.request("GET", url, retries=False, timeout=2).status == 200:
                    return
            time.sleep(0.2)

    def finish_log(self) -> None:
        self._reader.join(2)

    def _read_log(self) -> None:
        unfinished = b""
        with suppress(OSError, urllib3.exceptions.HTTPError):  # `check_alive` reports the cause.
            for chunk in self._running.logs(stream=True, follow=True):
                *lines, unfinished = (unfinished + chunk).split(b"\n")
                for line in lines:
                    self._handle_line(line)
        self._handle_line(unfinished)

    def _handle_line(self, line: bytes) -> None:
        if text := line.decode(errors="replace").rstrip():
            self._last_lines.append(text)
            if self._log.format == "json":  # NVIDIA's banner is plain text.
                self._show(LogEntry.from_json(text) or LogEntry("info", text))
            else:  # The container has applied the level already.
                self._show(LogEntry(self._log.level, f"container | {text}"))


@contextmanager
def serve_container(
    repository: Path,
    models_root: Path,
    addresses: Addresses,
    *,
    api_key: str | None,
    gpu: bool,
    show: Callable[[str], None],
    log: LogOptions = _DEFAULT_LOG,
) -> Iterator[Container]:
    """Yields a ready server. On exit, open requests finish, unless that wait is interrupted."""
    from tritonpipe.server.docker_engine import docker_engine, engine_errors, provide_image

    with docker_engine() as engine:
        addresses.reserved()  # Report a port that is in use before a long build, not after it.
        name = provide_image(engine, show)
        addresses = addresses.reserved()
        with engine_errors("create the container"):
            created = engine.containers.create(
                name,
                mounts=_mounts(repository, models_root),
                environment=_environment(api_key),
                **_network_options(addresses, log),
                **_resources(gpu),
            )
        try:
            with engine_errors("start the container"):
                created.start()
            container = Container(created, addresses, show, log)
            container.wait_until_ready()
            try:
                yield container
            finally:
                with suppress(OSError):  # If the engine is gone, the removal below reports it.
                    created.stop(timeout=container_image.STOP_SECONDS)
                    container.finish_log()
        finally:
            with engine_errors(f"remove the container {created.name}"):
                _remove(created)


def _remove(created: Any) -> None:
    try:
        created.remove(force=True)
    except OSError as error:
        if getattr(error, "status_code", None) != 404:  # Someone else has removed it.
            raise


def _network_options(addresses: Addresses, log: LogOptions) -> dict[str, Any]:
    """Name, command and ports. Ports map one to one, so the logged addresses work on the host."""
    ports = {"http": addresses.http, "grpc": addresses.grpc, "metrics": addresses.metrics}
    return {
        "name": f"tritonpipe-{addresses.host}-{addresses.http}",
        "command": [
            *container_image.serve_arguments(),
            *(f"--{k}-port={v}" for k, v in ports.items()),
            *log.arguments(),
        ],
        "ports": {f"{port}/tcp": (addresses.host, port) for port in ports.values()},
    }


def _mounts(repository: Path, models_root: Path) -> list[dict[str, Any]]:
    binds = {
        container_image.REPOSITORY_PATH: repository.resolve(),
        **weight_mounts(repository, models_root),
    }
    return [
        {"Type": "volume", "Source": _WEIGHTS_VOLUME, "Target": container_image.CACHE_PATH},
        *(
            {"Type": "bind", "Source": str(source), "Target": target, "ReadOnly": True}
            for target, source in binds.items()
        ),
    ]


def _environment(api_key: str | None) -> dict[str, str]:
    variables = {name: os.environ.get(name) for name in _FORWARDED_VARIABLES} | {
        API_KEY_VARIABLE: api_key
    }
    return {name: value for name, value in variables.items() if value}


def _resources(gpu: bool) -> dict[str, Any]:
    # As NVIDIA advises. Only CUDA needs locked memory, and a rootless engine may refuse to give it.
    limits = {"stack": 64 * 2**20} | ({"memlock": -1} if gpu else {})
    return {
        "shm_size": f"{container_image.SHARED_MEMORY_GIB}g",
        "ulimits": [{"name": name, "soft": n, "hard": n} for name, n in limits.items()],
        "device_requests": [{"count": -1, "capabilities": [["gpu"]]}] if gpu else None,
    }
