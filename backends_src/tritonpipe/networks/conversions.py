"""What engines share when they convert a torch network: its place in the cache, and its check."""

import hashlib
from importlib.metadata import version
from pathlib import Path

from torch import Tensor, nn

from tritonpipe.machine import cache_folder
from tritonpipe.networks.outputs import Forward, Outputs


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
    for file in sorted(weights.iterdir()) if weights.is_dir() else [weights]:
        if file.is_file():
            with file.open("rb") as stream:
                digest.update(hashlib.file_digest(stream, "sha256").digest())
    return cache_folder() / digest.hexdigest()[:32]


def require_agreement(outputs: Outputs, expected: Outputs) -> None:
    """Raise unless a converted network gave what torch did, so that a stale file does no harm."""
    for name, value in expected.items():
        found = outputs.get(name)
        if found is None or found.shape != value.shape or not found.allclose(value, 1e-3, 1e-3):
            raise RuntimeError(f"its {name} differs")
