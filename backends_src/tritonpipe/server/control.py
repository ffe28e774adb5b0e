"""The calls with which `serve` probes its own Triton, and loads and unloads models."""

import re
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

import urllib3

from tritonpipe.errors import ModelError, Unavailable, gist
from tritonpipe.repository.protobuf import Config
from tritonpipe.server.launch import CONTROL_HEADER, Launch
from tritonpipe.server.log import load_failure

_PROBE_SECONDS = 2
_CHANNEL = [
    # Each call connects afresh and directly, with no back-off left from an earlier Triton.
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.enable_http_proxy", 0),
    # The cause of a failed load travels as metadata, and may hold a long traceback.
    ("grpc.max_metadata_size", 2**24),
]
# The gRPC statuses of a call that Triton did not answer, or refused because it is stopping.
_GONE = ("UNAVAILABLE", "CANCELLED", "DEADLINE_EXCEEDED")


@dataclass(frozen=True)
class Queues:
    """For each model, the requests that wait and the batches that have been run."""

    waiting: Counter[str]
    batches_done: Counter[str]


class Control:
    """Safe to use from several threads at once."""

    def __init__(self, launch: Launch) -> None:
        self._addresses, self._key = launch.addresses, launch.control_key
        self._stop_deadline: float | None = None

    def begin_stop(self, deadline: float) -> None:
        """From now on loads are refused, and no call waits past this `time.monotonic()`."""
        self._stop_deadline = deadline

    def ready(self) -> bool | None:
        """Whether Triton reports ready; None if it does not answer."""
        with suppress(Unavailable):
            return _get(f"{self._addresses.http_url}/v2/health/ready").status == 200
        return None

    @contextmanager
    def open_connection(self) -> Iterator[None]:
        with urllib3.connection_from_url(self._addresses.http_url, timeout=self._left()) as pool:
            with suppress(urllib3.exceptions.HTTPError):
                pool.request("GET", "/v2/health/live", retries=False)
            yield

    def serves(self, model: str) -> bool:
        url = f"{self._addresses.http_url}/v2/models/{quote(model, safe='')}/ready"
        return _get(url).status == 200

    def queues(self) -> Queues:
        text = ""
        with suppress(Unavailable):
            text = _get(self._addresses.metrics_url).data.decode(errors="replace")
        return Queues(_by_model(text, "pending_request_count"), _by_model(text, "exec_count"))

    def states(self) -> dict[str, str]:
        """Each model's state, such as READY. It is UNLOADING while any of its versions is."""
        index = self._grpc("get_model_repository_index").models
        rank = {"READY": 1, "UNLOADING": 2}
        return {m.name: m.state for m in sorted(index, key=lambda m: rank.get(m.state, 0))}

    def config(self, model: str) -> Config:
        return self._grpc("get_model_config", model).config

    def load(self, model: str) -> None:
        if self._stop_deadline is not None:
            raise Unavailable("Triton is stopping")
        self._grpc("load_model", model)

    def unload(self, model: str) -> None:
        self._grpc("unload_model", model)

    def _left(self) -> float | None:
        """The seconds that a call may take; None for no limit."""
        return self._stop_deadline and max(self._stop_deadline - time.monotonic(), 0.001)

    def _grpc(self, method: str, *model: str) -> Any:
        """Call a method of tritonclient's gRPC client, with a model's name if it takes one.

        Over gRPC, Triton gives a load a thread of its own. Over HTTP, a load blocks one of the
        threads that serve clients, and with it every connection that this thread has or gets.
        """
        from tritonclient import grpc  # Imported late, as it takes half a second.
        from tritonclient.utils import InferenceServerException

        address = self._addresses.grpc_url.removeprefix("grpc://")
        headers = {f"triton-grpc-protocol-{CONTROL_HEADER}": self._key}
        try:
            with grpc.InferenceServerClient(address, channel_args=_CHANNEL) as client:
                return getattr(client, method)(*model, headers=headers, client_timeout=self._left())
        except InferenceServerException as error:
            message = error.message()
            if str(error.status()).removeprefix("StatusCode.") in _GONE:
                raise Unavailable(f"no answer from Triton: {message}") from None
            raise ModelError(load_failure(message) or ": ".join([*model, message])) from None


def _get(url: str) -> urllib3.BaseHTTPResponse:
    # A connection that stayed open would hold up Triton's shutdown.
    headers = {"Connection": "close"}
    try:
        with urllib3.PoolManager(retries=False, timeout=_PROBE_SECONDS) as pool:
            return pool.request("GET", url, headers=headers)
    except urllib3.exceptions.HTTPError as error:
        raise Unavailable(f"no answer from Triton: {gist(error)}") from error


def _by_model(metrics: str, name: str) -> Counter[str]:
    counts: Counter[str] = Counter()
    pattern = rf'^nv_inference_{name}{{.*?\bmodel="(.*?)".*}} (\S+)$'
    for model, value in re.findall(pattern, metrics, re.M):
        counts[model] += int(float(value))
    return counts
