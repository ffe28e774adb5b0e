"""The base classes of specimens. Each writes a test network's files, and runs a reference."""

import io
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import torch
from PIL import Image
from torch import Tensor

from tritonpipe.contract.tensors import DETECTIONS, IMAGE
from tritonpipe.selfcheck.findings import SCORE_THRESHOLD, ScoredItem
from tritonpipe.selfcheck.inputs import pictures


class Specimen(ABC):
    """The reference is three steps of eager FP32 torch, which share no code with our stages."""

    tensors: ClassVar[tuple[str, str]]
    """The served pipeline's input and output."""

    def __init__(self, folder: Path, device: str = "cpu") -> None:
        self.folder, self.device = folder, device
        self.real_weights = False

    @abstractmethod
    def create(self, small: bool) -> dict[str, Any]:
        """Put the model's files in the folder, and return the keys of a pipeline to serve them."""

    @abstractmethod
    def items(self) -> Sequence[bytes]:
        """The inputs to send to the served pipeline."""

    @abstractmethod
    def load(self) -> Any:
        """Load the torch module from the files that `create` wrote."""

    @cached_property
    def model(self) -> Any:
        return self.load().eval().requires_grad_(False).to(self.device)

    @abstractmethod
    def preprocess(self, item: bytes) -> tuple[Tensor, Tensor]:
        """The network's input, with three dimensions; and the item's height and width."""

    @abstractmethod
    def forward(self, batch: Tensor) -> tuple[Tensor, Tensor]:
        """Scores [B,N,C] and boxes [B,N,4], both as raw as the network gives them."""

    @abstractmethod
    def postprocess(self, scores: Tensor, boxes: Tensor, size: Tensor) -> list[ScoredItem]:
        """The final results for one item."""

    @torch.inference_mode()
    def reference(self, item: bytes) -> list[ScoredItem]:
        values, size = self.preprocess(item)
        scores, boxes = self.forward(values[None])
        return self.postprocess(scores[0], boxes[0], size)


class DetectorSpecimen(Specimen):
    tensors = (IMAGE.name, DETECTIONS.name)
    keys: ClassVar[dict[str, Any]] = {"task": "detection", "score_threshold": SCORE_THRESHOLD}

    def items(self) -> Sequence[bytes]:
        return pictures()

    def preprocess(self, item: bytes) -> tuple[Tensor, Tensor]:
        image = Image.open(io.BytesIO(item)).convert("RGB")
        return self.pixels(image), torch.tensor([image.height, image.width])

    @abstractmethod
    def pixels(self, image: Image.Image) -> Tensor:
        """Resized and normalised, [3,H,W]."""

    def examples(self) -> Tensor:
        """A batch to calibrate seeded weights on."""
        return torch.stack([self.preprocess(item)[0] for item in pictures()])


def detections(classes: Tensor, scores: Tensor, boxes: Tensor) -> list[ScoredItem]:
    """Results from boxes in fractions of the picture. Boxes that lie outside it are dropped."""
    rows = zip(classes.tolist(), scores.tolist(), boxes.clamp(0, 1).tolist(), strict=True)
    return [
        ScoredItem(str(name), score, (x1, y1, x2, y2))
        for name, score, (x1, y1, x2, y2) in rows
        if x2 > x1 and y2 > y1
    ]
