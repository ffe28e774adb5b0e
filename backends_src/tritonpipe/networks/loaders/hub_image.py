"""Image classifiers and embedders from transformers."""

from collections.abc import Callable
from typing import Any

import torch
import transformers
from torch import Tensor

from tritonpipe.contract.settings import Compute, ImageEmbedderSettings, Pooling
from tritonpipe.errors import ModelError
from tritonpipe.models.image_card import ImageCard
from tritonpipe.models.sources import read_json
from tritonpipe.networks.batch_norm import fold_batch_norms
from tritonpipe.networks.loaders.pretrained import load_partly, load_pretrained
from tritonpipe.networks.loaders.vector_network import (
    RESNET,
    TRANSFORMER,
    keep_head_in_fp32,
    vector_network,
)
from tritonpipe.networks.network import Network
from tritonpipe.networks.pooling import choose_pooling, pool
from tritonpipe.networks.runtime import Traits

_TRAITS = {"resnet": RESNET, **dict.fromkeys(("vit", "deit", "dinov2"), TRANSFORMER)}
# In these, a batch norm that is declared after a convolution is applied to it.
_FOLDABLE = ("resnet", "regnet", "mobilenet_v1", "mobilenet_v2")
# The poolers of these are dense layers that checkpoints often hold untrained, or not at all. Their
# own classifiers read the class token, or the mean.
_POOLING: dict[str, Pooling] = {"vit": "cls", "deit": "cls", "vit_msn": "cls", "ijepa": "mean"}
_TWO_TOWERS = ("clip", "metaclip_2", "siglip")


def load_classifier(card: ImageCard, settings: Compute, device: torch.device) -> Network:
    auto_class = transformers.AutoModelForImageClassification
    try:
        model = load_pretrained(auto_class, card.source.path, "image-classification")
    except ModelError as error:
        if "no weights for" not in str(error):
            raise
        raise ModelError(f"{error}; with no classifier head, use task: image-embedding") from None
    keep_head_in_fp32(model, model.config.num_labels)
    return _network(model, lambda pixels: model(pixel_values=pixels).logits, card, settings, device)


def load_embedder(
    card: ImageCard, settings: ImageEmbedderSettings, device: torch.device
) -> Network:
    architectures = read_json(card.source.path / "config.json").get("architectures") or ()
    projects = "CLIPVisionModelWithProjection" in architectures
    auto_class = transformers.CLIPVisionModelWithProjection if projects else transformers.AutoModel
    model, missing = load_partly(auto_class, card.source.path, "image-embedding", "pooler.")
    if model.config.model_type in _TWO_TOWERS:
        del model.text_model

    def layers(pixels: Tensor) -> tuple[Tensor, Tensor | None]:
        """The last layer, and what the model's own pooler makes of it."""
        run = model.get_image_features if model.config.model_type in _TWO_TOWERS else model
        outputs = run(pixel_values=pixels)
        pooled = outputs.get("image_embeds" if projects else "pooler_output")
        return outputs["last_hidden_state"], None if missing else pooled

    with torch.no_grad():
        last, pooled = layers(torch.zeros(1, 3, *card.crop.size))
    asked = settings.pooling or _POOLING.get(model.config.model_type)
    pooling = choose_pooling(model, asked, last, has_pooler=pooled is not None)

    def embed(pixels: Tensor) -> Tensor:
        last, pooled = layers(pixels)
        features = pooled if pooling == "pooler" and pooled is not None else last
        return pool(features, pooling)

    return _network(model, embed, card, settings, device)


def _network(
    model: Any,
    run: Callable[[Tensor], Tensor],
    card: ImageCard,
    settings: Compute,
    device: torch.device,
) -> Network:
    if model.config.model_type in _FOLDABLE:
        fold_batch_norms(model)
    traits = _TRAITS.get(model.config.model_type, Traits())
    return vector_network(model, run, card, traits, settings, device)
