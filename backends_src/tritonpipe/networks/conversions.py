"""What engines share when they convert a torch network: its place in the cache, and its check."""

import hashlib
import os
from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from torch import Tensor, nn

from tritonpipe.machine import cache_folder
from tritonpipe.networks.outputs import Forward, Outputs

# What transformers and timm build a network from. A folder's other files may be large, or change.
_NETWORK_FILES = (".json", ".safetensors", ".bin")


@dataclass(frozen=True)
class Recipe:
    """How to load a network, for an engine that does so only if it has no conversion cached."""

    build: Callable[[], Forward]
    """Gives the pass in plain FP32 torch. It can be pickled, for a child process."""
    weights: Path
    code: str
    """Differs whenever the code behind `build` does: its source, and its libraries' versions."""


class Traceable(nn.Module):
    """A pass in the form that tracers take: a module that gives a tuple."""

    def __init__(self, forward: Forward) -> None:
        super().__init__()
        self._pass = forward

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        return tuple(self._pass(pixels).values())


def cache_stem(weights: Path, variant: str) -> Path:
    """A path with no suffix. `variant` is all that matters besides the weights and torch."""
    digest = hashlib.sha256(f"{version('tritonpipe')} {version('torch')} {variant}".encode())
    files = [weights]
    if weights.is_dir():
        files = sorted(
            it for it in weights.iterdir() if it.suffix in _NETWORK_FILES and it.is_file()
        )
    for file in files:
        with file.open("rb") as stream:
            # With its name, since that decides which of a folder's files is loaded.
            digest.update(os.fsencode(file.name) + hashlib.file_digest(stream, "sha256").digest())
    return cache_folder() / digest.hexdigest()[:32]


def require_agreement(outputs: Outputs, expected: Outputs) -> None:
    """Raise unless a converted network gave what torch did."""
    for name, value in expected.items():
        found = outputs.get(name)
        if found is None or found.shape != value.shape or not found.allclose(value, 1e-3, 1e-3):
            raise RuntimeError(f"its {name} differs")
