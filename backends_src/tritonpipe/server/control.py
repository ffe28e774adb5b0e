"""The calls with which `serve` probes its own Triton, and loads and unloads models."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

import urllib3

from tritonpipe.errors import ModelError, Unavailable, gist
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

    def ready(self) -> bool | None:
        """Whether Triton reports ready; None if it does not answer."""
        with suppress(Unavailable):
            return _get(f"{self._addresses.http_url}/v2/health/ready").status == 200
        return None

    @contextmanager
    def open_connection(self) -> Iterator[None]:
        with urllib3.connection_from_url(self._addresses.http_url, timeout=_PROBE_SECONDS) as pool:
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

    def load(self, model: str) -> None:
        self._grpc("load_model", model)

    def unload(self, model: str) -> None:
        self._grpc("unload_model", model)

    def _grpc(self, method: str, model: str) -> Any:
        """Call a method of tritonclient's gRPC client.

        Over gRPC, Triton gives a load a thread of its own. Over HTTP, a load blocks one of the
        threads that serve clients, and with it every connection that this thread has or gets.
        """
        from tritonclient import grpc  # Imported late, as it takes half a second.
        from tritonclient.utils import InferenceServerException

        address = self._addresses.grpc_url.removeprefix("grpc://")
        headers = {f"triton-grpc-protocol-{CONTROL_HEADER}": self._key}
        try:
            with grpc.InferenceServerClient(address, channel_args=_CHANNEL) as client:
                return getattr(client, method)(model, headers=headers)
        except InferenceServerException as error:
            message = error.message()
            if str(error.status()).removeprefix("StatusCode.") in _GONE:
                raise Unavailable(f"no answer from Triton: {message}") from None
            raise ModelError(load_failure(message) or f"{model}: {message}") from None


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
