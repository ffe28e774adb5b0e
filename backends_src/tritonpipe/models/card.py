"""Everything needed to run a detector, with each `auto` setting resolved."""

from dataclasses import dataclass

from tritonpipe.contract.settings import Channels
from tritonpipe.models.families import Family
from tritonpipe.models.scaling import Scaling
from tritonpipe.models.sources import ModelSource
from tritonpipe.vision.framing import Framing


@dataclass(frozen=True)
class DetectorCard:
    source: ModelSource
    family: Family
    outputs: tuple[str, ...]
    """The network's outputs, in the order of the head's arguments."""
    framing: Framing
    scaling: Scaling
    iou_threshold: float
    labels: tuple[str, ...] | None
    """The labels that come with the model, if there are any."""
    prototypes: str | None = None
    """The output with a segmentation export's mask prototypes."""
    prototypes_last: bool = False
    """Whether that output is [B,h,w,K] rather than [B,K,h,w]."""
    fractions: bool = False
    """Whether its boxes are fractions of the input, although its family's are pixels."""
    class_count: int | None = None
    """The number of classes, if the file states it and the outputs don't show it."""

    @property
    def channels(self) -> Channels:
        return self.family.channels

    def __str__(self) -> str:
        size = "x".join(map(str, self.framing.size))
        return f"{self.source.kind} model, head {self.family.head}, {self.framing.resize} {size}"
