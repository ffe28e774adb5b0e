"""What every loader hands to the detector."""

from dataclasses import dataclass

from tritonpipe.networks.engines.cuda_graphs import Forward, Recorder
from tritonpipe.networks.runtime import Runtime


@dataclass(frozen=True)
class Network:
    forward: Forward
    """Normalised FP32 pixels [B,3,H,W] to named outputs, each with the batch dimension first."""
    runtime: Runtime
    record: Recorder | None = None
    """For CUDA graphs. A pass that turns out to wait for the GPU runs eagerly instead."""
    takes_mask: bool = False
    """Whether it also takes a mask [B,H,W] of real pixels, and gives boxes relative to those."""
    max_batch: int | None = None
    solo: Forward | None = None
    """The same pass on the calling thread alone, if several may run at once."""
