"""Finds the request that keeps killing a stage, and refuses it for a while."""

import hashlib
import json
import math
import os
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tritonpipe.contract.activity import ACTIVITY_VARIABLE, working_on
from tritonpipe.contract.suspects import Suspect, Suspects
from tritonpipe.contract.tensors import Tensor
from tritonpipe.errors import InvalidInput, TritonpipeError
from tritonpipe.stages.stage import Reply, Request, Stage, execute


class Quarantine:
    """Runs a stage's batches so that `serve` can tell which request it died on.

    Fingerprints cost time, so our own stages take them only after a failure. A stage that runs
    a user's function always does.
    """

    def __init__(self, model: str, stage: Stage[Any], outputs: Sequence[Tensor]) -> None:
        self._stage, self._outputs = stage, outputs
        prefix = os.environ.get(ACTIVITY_VARIABLE)
        self._suspects = Suspects.read(prefix, model) if prefix else Suspects()
        always = prefix and stage.runs_users_code
        self._watch_until = math.inf if always else self._suspects.watch_until

    def execute(self, requests: Sequence[Request]) -> list[Reply | TritonpipeError]:
        if time.monotonic() > self._watch_until:
            return execute(self._stage, requests, self._outputs)
        # A request must run here, under its fingerprint, to be blamed for a crash.
        requests = [replace(request, may_defer=False) for request in requests]
        fingerprints = list(map(_fingerprint, requests))
        results: dict[int, Reply | TritonpipeError] = {}
        alone, together = [], []
        for index, fingerprint in enumerate(fingerprints):
            suspect = self._suspects.get(fingerprint)
            if suspect and suspect.refused:
                results[index] = _refusal(suspect)
            elif suspect or not self._stage.batches_requests:
                alone.append([index])
            else:
                together.append(index)
        for group in filter(None, [together, *alone]):
            with working_on([fingerprints[index] for index in group]):
                replies = execute(self._stage, [requests[i] for i in group], self._outputs)
            results.update(zip(group, replies, strict=True))
        return [results[index] for index in range(len(requests))]


def _refusal(suspect: Suspect) -> InvalidInput:
    seconds = math.ceil(suspect.until - time.monotonic())
    return InvalidInput(
        f"this input is refused for {seconds} s more, since with it {suspect.cause}"
    )


def _fingerprint(request: Request) -> int:
    digest = hashlib.sha256(json.dumps(request.parameters, sort_keys=True).encode())
    for name, array in sorted(request.inputs.items()):
        digest.update(f"{name}{array.shape}".encode())
        if array.dtype == object:
            for cell in array.flat:
                digest.update(len(cell).to_bytes(8))
                digest.update(cell)
        else:
            digest.update(np.ascontiguousarray(array).data)
    return int.from_bytes(digest.digest()[:8])
