"""Checks one network: serves it, compares its answers with the reference, and times it."""

import re
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import torch
import yaml

from tritonpipe.errors import ModelError
from tritonpipe.repository.spec_file import DEFAULT_NAME, load_spec
from tritonpipe.selfcheck import plain_ensemble
from tritonpipe.selfcheck.findings import difference, read_findings
from tritonpipe.selfcheck.load import Load, http_request
from tritonpipe.selfcheck.specimens import SPECIMENS
from tritonpipe.server.addresses import Addresses
from tritonpipe.server.serving import ServeOptions, serve_spec

TOLERANCE = 0.03
"""The largest accepted difference in a score, or in a box's edge as a fraction of the picture."""
_BF16_TOLERANCE = 0.08  # BF16 has three mantissa bits fewer than FP16 and TF32.
_CLIENTS = {"cpu": 8, "cuda": 64}
_PLAIN_CLIENTS = 4  # Enough to keep the plain ensemble's three steps busy.


@dataclass
class Outcome:
    network: str
    weights: str | None = None
    """`real` or `seeded`."""
    runs_as: str | None = None
    """Precision, device and engine, as the stage reports them."""
    difference: float | None = None
    latency_ms: float | None = None
    throughput: float | None = None
    plain_latency_ms: float | None = None
    plain_throughput: float | None = None
    client_cpu: float | None = None
    """The share of one core that the load generator took."""
    error: str | None = None
    skipped: str | None = None

    @property
    def verdict(self) -> str:
        if self.skipped:
            return "skipped"
        if self.error or self.difference is None:
            return "failed"
        tolerance = _BF16_TOLERANCE if "bf16" in (self.runs_as or "") else TOLERANCE
        return "ok" if self.difference <= tolerance else "differs"


class NetworkCheck:
    """Call `create`, `start` and `measure`, in that order. `start` may run on another thread."""

    def __init__(self, name: str, folder: Path, device: str, small: bool) -> None:
        self.outcome = Outcome(name)
        self._name, self._folder, self._device, self._small = name, folder, device, small
        self._server = ExitStack()

    def create(self) -> None:
        """Write the model and its spec, and work out the right answers."""
        self._folder.mkdir()
        specimen = SPECIMENS[self._name](self._folder)
        torch.manual_seed(0)
        keys = {"device": self._device} | specimen.create(self._small)
        (self._folder / DEFAULT_NAME).write_text(yaml.safe_dump({"pipelines": {self._name: keys}}))
        self.outcome.weights = "real" if specimen.real_weights else "seeded"
        self._items, self._tensors = specimen.items()[:: 2 if self._small else 1], specimen.tensors
        self._expected = [specimen.reference(item) for item in self._items]
        if not any(self._expected):
            raise ModelError("plain torch finds nothing in any input, so nothing can be compared")

    def start(self) -> None:
        options = ServeOptions(only=[self._name], show=self._read_log)
        spec = load_spec(self._folder / DEFAULT_NAME)
        self._triton = self._server.enter_context(serve_spec(spec, options))
        self._server.callback(self._triton.kill)

    def stop(self) -> None:
        self._server.close()

    def measure(self, plain_server: Addresses) -> None:
        outcome, seconds = self.outcome, 0.0 if self._small else 2.0
        requests = [http_request(self._name, self._tensors, item, {}) for item in self._items]
        ours = Load(self._triton.addresses, requests)
        # Answers under load are compared too: only then do requests share a batch.
        alone, answers = ours.run(1, seconds)
        loaded, more = ours.run(_CLIENTS[self._device], seconds)
        outcome.difference = max(
            difference(read_findings(answer), self._expected[number])
            for number, answer in answers + more
        )
        outcome.latency_ms, outcome.throughput = alone.percentile_ms(50), loaded.throughput
        outcome.client_cpu = loaded.client_seconds / loaded.seconds
        self.stop()

        parameters = {"name": self._name, "folder": str(self._folder), "device": self._device}
        tensors = (plain_ensemble.ITEM.name, plain_ensemble.ANSWER.name)
        requests = [http_request(plain_ensemble.NAME, tensors, i, parameters) for i in self._items]
        plain = Load(plain_server, requests)
        plain.run(1, 0)  # Warm-up: loads the network, and runs each input shape once.
        outcome.plain_latency_ms = plain.run(1, seconds)[0].percentile_ms(50)
        outcome.plain_throughput = plain.run(_PLAIN_CLIENTS, seconds)[0].throughput

    def _read_log(self, line: str) -> None:
        if runtime := re.search(r"\b\w+\d\d on (cpu|cuda).*", line):
            self.outcome.runs_as = runtime[0]
