"""Image classifiers: one of convolutions, and one of attention."""

import io
from collections.abc import Sequence
from functools import cached_property
from typing import Any, ClassVar

import torch
import transformers
from PIL import Image
from torch import Tensor

from tritonpipe.contract.tensors import IMAGE, RESULT
from tritonpipe.selfcheck.findings import ScoredItem
from tritonpipe.selfcheck.inputs import pictures
from tritonpipe.selfcheck.specimens.specimen import Specimen
from tritonpipe.selfcheck.specimens.weights import Spread, calibrate, link_cached

# Residual branches are kept small, or rounding errors would grow with each block.
_SPREADS: dict[str, Spread] = {r"layer\.2\.normalization|o_proj|fc2|output\.dense": (0, 0.2)}
_TOP_LABELS = 5


class _ImageClassifier(Specimen):
    tensors = (IMAGE.name, RESULT.name)
    published: ClassVar[str]
    architecture: ClassVar[str]
    processor_type: ClassVar[str]
    small_sizes: ClassVar[dict[str, Any]]

    def create(self, small: bool) -> dict[str, Any]:
        folder = self.folder / "model"
        self.real_weights = not small and link_cached(self.published, folder)
        if not self.real_weights:
            getattr(transformers, self.processor_type)(size=224).save_pretrained(folder)
            sizes = self.small_sizes if small else {}
            config = transformers.AutoConfig.for_model(self.architecture, num_labels=10, **sizes)
            model = transformers.AutoModelForImageClassification.from_config(config)
            examples = torch.stack([self.preprocess(item)[0] for item in self.items()])
            calibrate(model, lambda: model(pixel_values=examples), _SPREADS)
            model.save_pretrained(folder)
        return {"task": "image-classification", "model": "model"}

    @cached_property
    def _processor(self) -> Any:
        return transformers.AutoImageProcessor.from_pretrained(self.folder / "model", backend="pil")

    def items(self) -> Sequence[bytes]:
        return pictures()

    def load(self) -> Any:
        return transformers.AutoModelForImageClassification.from_pretrained(self.folder / "model")

    def preprocess(self, item: bytes) -> tuple[Tensor, Tensor]:
        image = Image.open(io.BytesIO(item)).convert("RGB")
        pixels = self._processor(image, return_tensors="pt")["pixel_values"][0]
        return pixels, torch.tensor([image.height, image.width])

    def forward(self, batch: Tensor) -> tuple[Tensor, Tensor]:
        return self.model(pixel_values=batch).logits[:, None], torch.zeros(len(batch), 1, 4)

    def postprocess(self, scores: Tensor, boxes: Tensor, size: Tensor) -> list[ScoredItem]:
        best, names = scores[0].softmax(0).topk(_TOP_LABELS), self.model.config.id2label
        pairs = zip(best.indices.tolist(), best.values.tolist(), strict=True)
        return [ScoredItem(names[index], score) for index, score in pairs]


class ResNet50(_ImageClassifier):
    published, architecture = "microsoft/resnet-50", "resnet"
    processor_type = "ConvNextImageProcessor"
    small_sizes: ClassVar[dict[str, Any]] = {
        "embedding_size": 16,
        "hidden_sizes": [32, 64],
        "depths": [1, 2],
    }


class Vit(_ImageClassifier):
    published, architecture = "google/vit-base-patch16-224", "vit"
    processor_type = "ViTImageProcessor"
    small_sizes: ClassVar[dict[str, Any]] = {
        "hidden_size": 48,
        "intermediate_size": 96,
        "num_hidden_layers": 2,
    }
