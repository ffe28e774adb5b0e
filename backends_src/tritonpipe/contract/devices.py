"""Which device a stage was asked to use, and what Triton gave it."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class DeviceRequest:
    kind: Literal["auto", "cpu", "cuda"] = "cpu"
    """`cuda` makes an unusable GPU an error. `auto` makes it a warning."""
    gpu: int | None = None
    """The GPU that Triton assigned to this instance, if any."""
