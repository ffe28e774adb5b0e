"""The HTTP calls with which `serve` probes its own Triton, and loads and unloads models."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from urllib.parse import quote

import urllib3

from tritonpipe.errors import ModelError, Unavailable, gist
from tritonpipe.server.launch import CONTROL_HEADER, Launch
from tritonpipe.server.log import load_failure

_PROBE_SECONDS = 2


@dataclass(frozen=True)
class Queues:
    """For each model, the requests that wait and the batches that have been run."""

    waiting: Counter[str]
    batches_done: Counter[str]


class Control:
    def __init__(self, launch: Launch) -> None:
        self._addresses, self._key = launch.addresses, launch.control_key

    def ready(self) -> bool | None:
        """Whether Triton reports ready; None if it does not answer."""
        with suppress(Unavailable):
            return _call("GET", f"{self._addresses.http_url}/v2/health/ready").status == 200
        return None

    @contextmanager
    def open_connection(self) -> Iterator[None]:
        with urllib3.connection_from_url(self._addresses.http_url, timeout=_PROBE_SECONDS) as pool:
            with suppress(urllib3.exceptions.HTTPError):
                pool.request("GET", "/v2/health/live", retries=False)
            yield

    def serves(self, model: str) -> bool:
        url = f"{self._addresses.http_url}/v2/models/{quote(model, safe='')}/ready"
        return _call("GET", url).status == 200

    def queues(self) -> Queues:
        text = ""
        with suppress(Unavailable):
            text = _call("GET", self._addresses.metrics_url).data.decode(errors="replace")
        return Queues(_by_model(text, "pending_request_count"), _by_model(text, "exec_count"))

    def load(self, model: str) -> None:
        self._change(model, "load")

    def unload(self, model: str) -> None:
        self._change(model, "unload")

    def _change(self, model: str, verb: str) -> None:
        url = f"{self._addresses.http_url}/v2/repository/models/{quote(model, safe='')}/{verb}"
        reply = _call("POST", url, {CONTROL_HEADER: self._key}, seconds=None)
        if reply.status != 200:
            message = reply.data.decode(errors="replace")
            with suppress(ValueError, LookupError):
                message = reply.json()["error"]
            raise ModelError(load_failure(message) or f"{model}: {message}")


def _call(
    method: str,
    url: str,
    headers: dict[str, str] | None = None,
    seconds: float | None = _PROBE_SECONDS,
) -> urllib3.BaseHTTPResponse:
    # A connection that stayed open would hold up Triton's shutdown.
    headers = {"Connection": "close", **(headers or {})}
    try:
        with urllib3.PoolManager(retries=False, timeout=seconds) as pool:
            return pool.request(method, url, headers=headers)
    except urllib3.exceptions.HTTPError as error:
        raise Unavailable(f"no answer from Triton: {gist(error)}") from error


def _by_model(metrics: str, name: str) -> Counter[str]:
    counts: Counter[str] = Counter()
    pattern = rf'^nv_inference_{name}{{.*?\bmodel="(.*?)".*}} (\S+)$'
    for model, value in re.findall(pattern, metrics, re.M):
        counts[model] += int(float(value))
    return counts
