"""What the network stages of image classification and image embedding share."""

import logging
from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, ClassVar, TypeVar

import numpy as np

from tritonpipe.contract.settings import ImageNetwork
from tritonpipe.contract.tensors import CROP, Array, Tensor
from tritonpipe.errors import InvalidInput, blame
from tritonpipe.models.image_card import ImageCard
from tritonpipe.models.image_models import describe_image_model
from tritonpipe.stages.stage import Context, Reply, Request, Stage
from tritonpipe.vision.framing import Size

if TYPE_CHECKING:
    import torch

    from tritonpipe.networks.image_vectors import VectorRunner

Own = TypeVar("Own", bound=ImageNetwork)

log = logging.getLogger(__name__)


class VectorStage(Stage[Array]):
    """Runs the crops of all waiting requests together, for one vector each."""

    output: ClassVar[Tensor]

    def __init__(
        self,
        context: Context,
        settings: Own,
        load: "Callable[[ImageCard, Own, torch.device], VectorRunner]",
    ) -> None:
        from tritonpipe.networks.process import release_memory
        from tritonpipe.networks.runtime import claim_device

        self.card = describe_image_model(settings, context.models_root, weights=True)
        device = claim_device(context.device, context.threads, self.card.source.kind)
        with blame(settings.model):
            self.runner = load(self.card, settings, device)
        release_memory()
        self.network = self.runner.runtime.labels(settings, context.models_root)
        log.info("%s, %s", self.card, self.runner)

    @abstractmethod
    def finish(self, vectors: Array) -> Array:
        """The rows of `output`, from the network's vectors [N,D]."""

    def prepare(self, request: Request) -> Array:
        crops, size = request[CROP], self.card.crop.size
        if (given := Size(*crops.shape[1:3])) != size:
            raise InvalidInput(f"{CROP.name}: expected {size} pixels, got {given}")
        return crops

    def run(self, jobs: Sequence[Array]) -> list[Reply]:
        rows = self.finish(self.runner([crop for job in jobs for crop in job]))
        ends = np.cumsum([len(job) for job in jobs])
        return [{self.output.name: own} for own in np.split(rows, ends[:-1])]
