"""Devices and instance counts: the same everywhere by default, or fitted to one machine."""

from dataclasses import dataclass
from typing import Self

from tritonpipe.machine import cores, decoder_count, has_gpu, has_onnx_runtime
from tritonpipe.models.sources import TORCHVISION
from tritonpipe.repository.blueprint import Scheduling
from tritonpipe.repository.spec import DetectionPipeline, TextPipeline

# Short batches keep the network fed. A lone decoder on a large machine needs one picture a thread.
_FITTED_DECODE_BATCH, _PORTABLE_DECODE_BATCH = 4, 8


@dataclass(frozen=True)
class StagePlacement:
    cores: int = 2
    device: str | None = None
    """Replaces every pipeline's own."""
    gpu: bool = False
    twins: bool = False
    """Whether to run two of a small network on the CPU, if its pipeline leaves that open."""
    final: bool = False
    """Whether nothing will be edited, so that no stage need allow for a change in another."""
    decode_batch: int = _PORTABLE_DECODE_BATCH
    """The pictures that one decoder takes from its queue at a time."""

    @classmethod
    def here(cls, device: str | None, *, final: bool) -> Self:
        # Only in ONNX Runtime can one of the two borrow the other's core for a lone client.
        twins = cores() > 1 and has_onnx_runtime()
        return cls(cores(), device, has_gpu(), twins, final, _FITTED_DECODE_BATCH)

    def network(self, pipeline: DetectionPipeline | TextPipeline) -> Scheduling:
        device = self.device or pipeline.device
        on_cpu = device == "cpu" or (device == "auto" and not self.gpu)
        instances = (
            2 if self.twins and on_cpu and _gains_by_a_twin(pipeline) else pipeline.instances
        )
        return Scheduling(
            pipeline.max_items, pipeline.max_queue, pipeline.timeout, instances, device
        )

    def decoding(self, pipeline: DetectionPipeline) -> Scheduling:
        instances = decoder_count(self.cores)
        return Scheduling(
            pipeline.max_items,
            pipeline.max_queue,
            pipeline.timeout,
            instances,
            items_at_once=self.decode_batch,
        )

    def light(self, pipeline: DetectionPipeline | TextPipeline) -> Scheduling:
        """For a stage that costs a fraction of a millisecond an item."""
        return Scheduling(
            pipeline.max_items,
            pipeline.max_queue,
            pipeline.timeout,
            min(max(1, self.cores // 8), 2),
        )


def _gains_by_a_twin(pipeline: DetectionPipeline | TextPipeline) -> bool:
    """A mobile SSD's batches are so short that the pause between two is a large part of them."""
    name = pipeline.model.lower()
    mobile = name.endswith(".tflite") or name.startswith(f"{TORCHVISION}ssdlite")
    in_onnx = pipeline.engine == "auto" and pipeline.precision in ("auto", "fp32")
    return mobile and in_onnx and "instances" not in pipeline.model_fields_set
