"""Devices and instance counts: the same everywhere by default, or fitted to one machine."""

from dataclasses import dataclass

from tritonpipe.repository.blueprint import Scheduling
from tritonpipe.repository.spec import DetectionPipeline, TextPipeline

_DECODES_AT_ONCE = 4


@dataclass(frozen=True)
class Fit:
    cores: int = 2
    device: str | None = None
    """Replaces every pipeline's own."""

    def network(self, pipeline: DetectionPipeline | TextPipeline) -> Scheduling:
        device = self.device or pipeline.device
        return Scheduling(pipeline.max_items, pipeline.max_queue, pipeline.instances, device)

    def decoding(self, pipeline: DetectionPipeline) -> Scheduling:
        instances = min(max(1, self.cores // 2), 8)
        return Scheduling(
            pipeline.max_items, pipeline.max_queue, instances, items_at_once=_DECODES_AT_ONCE
        )

    def light(self, pipeline: DetectionPipeline | TextPipeline) -> Scheduling:
        """For a stage that costs a fraction of a millisecond an item."""
        return Scheduling(pipeline.max_items, pipeline.max_queue, min(max(1, self.cores // 8), 2))
