"""The metrics that stages add to Triton's, and the labels that they and the log share."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self, get_args

from tritonpipe.contract.settings import AUTO

REQUESTS = "tritonpipe_requests_total"
NETWORK_INSTANCES = "tritonpipe_network_instances"

Outcome = Literal["ok", "invalid", "timeout", "error"]
OUTCOMES: tuple[Outcome, ...] = get_args(Outcome)

ENSEMBLE_REASON = "OTHER"
"""The `reason` under which Triton counts every failure of an ensemble."""
COUNTS_PER_ENSEMBLE_FAILURE = 2

_TEMP_PREFIX = re.compile(r"reloading-[0-9a-f]{8}-")
_FIRST_STAGES = ("preprocess", "tokenizer")


@dataclass(frozen=True)
class StageLabels:
    pipeline: str
    stage: str
    """The model's name, as in the `model` label of Triton's own metrics."""

    @classmethod
    def of(cls, folder: Path, parameters: Mapping[str, str]) -> Self:
        """A stage is named PIPELINE_SUFFIX. Either part may hold underscores.

        With no `pipeline` parameter, the pipeline is the longest such prefix that has a first stage
        in the repository.
        """
        name = permanent_name(folder.name)
        prefixes = [name[:end] for end in range(len(name) - 1, 0, -1) if name[end] == "_"]
        known = (
            prefix
            for prefix in prefixes
            if any(folder.with_name(f"{prefix}_{first}").is_dir() for first in _FIRST_STAGES)
        )
        pipeline = parameters.get("pipeline", AUTO)
        return cls(next(known, [*prefixes, name][0]) if pipeline == AUTO else pipeline, name)


@dataclass(frozen=True)
class NetworkLabels:
    source: str
    """The `model` setting."""
    revision: str
    """The hub's commit, or `sha256:` and the hash of the weights."""
    device: str
    engine: str
    precision: str


def permanent_name(model: str) -> str:
    """A model's name, less the prefix under which a hot reload loads it first."""
    return _TEMP_PREFIX.sub("", model, count=1)
