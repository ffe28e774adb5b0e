"""Devices and instance counts: the same everywhere by default, or fitted to one machine."""

from dataclasses import dataclass
from typing import Self

from tritonpipe.machine import cores, decoder_count, has_gpu, has_onnx_runtime
from tritonpipe.models.sources import TORCHVISION
from tritonpipe.repository.blueprint import Scheduling
from tritonpipe.repository.spec import DetectionPipeline, NetworkPipeline

# Short batches keep the network fed. A lone decoder on a large machine needs one picture a thread.
_FITTED_DECODE_BATCH, _PORTABLE_DECODE_BATCH = 4, 8


@dataclass(frozen=True)
class StagePlacement:
    cores: int = 2
    device: str | None = None
    """Replaces every pipeline's own device."""
    gpu: bool = False
    twins: bool = False
    """Whether to run two of a small network on the CPU, if its pipeline leaves that open."""
    final: bool = False
    """Whether nothing will be edited, so that no stage need allow for a change in another."""
    decode_batch: int = _PORTABLE_DECODE_BATCH
    """The pictures that one decoder takes from its queue at a time."""

    @classmethod
    def here(cls, device: str | None, *, final: bool) -> Self:
        # For a lone client, one of the two must borrow the other's cores. It can only in ONNX
        # Runtime, and only if it has a single core of its own.
        twins = cores() // 2 == 1 and has_onnx_runtime()
        return cls(cores(), device, has_gpu(), twins, final, _FITTED_DECODE_BATCH)

    def network(self, pipeline: NetworkPipeline) -> Scheduling:
        device = self.device or pipeline.device
        on_cpu = device == "cpu" or (device == "auto" and not self.gpu)
        instances = (
            2 if self.twins and on_cpu and _gains_by_a_twin(pipeline) else pipeline.instances
        )
        return Scheduling(
            pipeline.max_items, pipeline.max_queue, pipeline.timeout, instances, device
        )

    def decoding(self, pipeline: NetworkPipeline) -> Scheduling:
        instances = decoder_count(self.cores)
        return Scheduling(
            pipeline.max_items,
            pipeline.max_queue,
            pipeline.timeout,
            instances,
            items_at_once=self.decode_batch,
        )

    def light(self, pipeline: NetworkPipeline) -> Scheduling:
        """The scheduling of a stage that costs a fraction of a millisecond an item."""
        return Scheduling(
            pipeline.max_items,
            pipeline.max_queue,
            pipeline.timeout,
            min(max(1, self.cores // 8), 2),
        )


def _gains_by_a_twin(pipeline: NetworkPipeline) -> bool:
    """Whether it is a mobile SSD, whose batches are short beside the pause between two."""
    name = pipeline.model.lower()
    mobile = name.endswith(".tflite") or name.startswith(f"{TORCHVISION}ssdlite")
    in_onnx = pipeline.engine == "auto" and pipeline.precision in ("auto", "fp32", "int8")
    mobile = mobile and isinstance(pipeline, DetectionPipeline)
    return mobile and in_onnx and "instances" not in pipeline.model_fields_set
