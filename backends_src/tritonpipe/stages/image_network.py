"""What the network stages of image classification and image embedding share."""

import logging
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, TypeVar

import numpy as np

from tritonpipe.contract.settings import ImageNetwork
from tritonpipe.contract.tensors import CROP, CROP_COUNT, Array, Tensor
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


@dataclass(frozen=True)
class Crops:
    """The crops of one request: one in each row of its tensor, or any number from a cascade."""

    pixels: Array
    """[K,H,W,3]"""
    rows: int
    per_row: int

    def as_rows(self, vectors: Array) -> Array:
        """The vectors [K,D], each in the place of its crop."""
        filled = np.zeros((self.rows * self.per_row, vectors.shape[1]), vectors.dtype)
        filled[: len(vectors)] = vectors
        return filled.reshape(self.rows, self.per_row * vectors.shape[1])


class VectorStage(Stage[Crops]):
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

    def prepare(self, request: Request) -> Crops:
        rows, size = request[CROP], self.card.crop.size
        counts = request[CROP_COUNT][:, 0] if CROP_COUNT in request else np.ones(len(rows), int)
        if counts.min() < 0:
            raise InvalidInput(f"{CROP_COUNT.name}: expected 0 or more, got {counts.min()}")
        each = int(counts.max())
        expected = Size(each * size.height, size.width)
        if (given := Size(*rows.shape[1:3])) != expected:
            raise InvalidInput(f"{CROP.name}: expected {expected} pixels, got {given}")
        return Crops(rows.reshape(len(rows) * each, *size, 3)[: counts.sum()], len(rows), each)

    def run(self, jobs: Sequence[Crops]) -> list[Reply]:
        crops = [crop for job in jobs for crop in job.pixels]
        vectors = self.finish(self.runner(crops)) if crops else np.zeros((0, 0), np.float32)
        ends = np.cumsum([len(job.pixels) for job in jobs])
        pairs = zip(jobs, np.split(vectors, ends[:-1]), strict=True)
        return [{self.output.name: job.as_rows(own)} for job, own in pairs]
