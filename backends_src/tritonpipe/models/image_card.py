"""Everything needed to run an image classifier or embedder."""

from dataclasses import dataclass

from tritonpipe.contract.settings import Activation, Channels
from tritonpipe.models.scaling import Scaling
from tritonpipe.models.signature import Signature
from tritonpipe.models.sources import ModelSource
from tritonpipe.vision.center_crop import CenterCrop
from tritonpipe.vision.framing import Framing


@dataclass(frozen=True)
class ImageCard:
    source: ModelSource
    crop: CenterCrop
    scaling: Scaling
    channels: Channels = "rgb"
    labels: tuple[str, ...] | None = None
    """The labels that come with the model, if there are any."""
    activation: Activation | None = None
    """What turns a classifier's output into scores, if the model's files say."""
    signature: Signature | None = None
    """That of an exported file."""
    assumed: tuple[str, ...] = ()
    """Which of `crop` and `scaling` are the usual ones, because the model's files don't say."""
    by_timm: bool = False

    @property
    def framing(self) -> Framing:
        """For the runner, which gets pictures that are already cropped."""
        return Framing("stretch", self.crop.size, antialias=True)

    def __str__(self) -> str:
        return f"{'timm' if self.by_timm else self.source.kind} model, {self.crop}"
