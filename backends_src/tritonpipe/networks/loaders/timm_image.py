"""Image classifiers and embedders from timm."""

from collections.abc import Callable
from typing import Any

import timm
import torch
from timm.models import ResNet
from torch import Tensor

from tritonpipe.contract.settings import Compute, ImageEmbedderSettings
from tritonpipe.errors import ModelError, gist
from tritonpipe.models.image_card import ImageCard
from tritonpipe.networks.batch_norm import fold_batch_norms
from tritonpipe.networks.loaders.vector_network import RESNET, keep_head_in_fp32, vector_network
from tritonpipe.networks.network import Network
from tritonpipe.networks.pooling import choose_pooling, pool
from tritonpipe.networks.runtime import Traits


def load_classifier(card: ImageCard, settings: Compute, device: torch.device) -> Network:
    if not card.labels:
        raise ModelError("it has no classifier head; use task: image-embedding")
    model = _load(card)
    keep_head_in_fp32(model, len(card.labels))
    return _network(model, model, card, settings, device)


def load_embedder(
    card: ImageCard, settings: ImageEmbedderSettings, device: torch.device
) -> Network:
    model = _load(card)
    last = model.forward_features(torch.zeros(1, 3, *card.crop.size))
    if not isinstance(last, Tensor):  # CrossViT and CoaT give one for each of their branches.
        if settings.pooling not in (None, "pooler"):
            raise ModelError("its last layer has several branches; set pooling to pooler")
        last = model.forward_head(last, pre_logits=True)
    pooling = choose_pooling(model, settings.pooling, last, has_pooler=True)
    # Swin and a few others keep their maps as [B,H,W,D].
    channels_last = last.shape[-1] == model.num_features != last.shape[1]

    def embed(pixels: Tensor) -> Tensor:
        features = model.forward_features(pixels)
        if pooling == "pooler":
            features = model.forward_head(features, pre_logits=True)
        return pool(features, pooling, channels_last=channels_last)

    return _network(model, embed, card, settings, device)


def _load(card: ImageCard) -> Any:
    name, classes = f"local-dir:{card.source.path}", len(card.labels or ())
    try:
        model: Any = timm.create_model(name, pretrained=True, num_classes=classes)
    except Exception as error:  # Every file format underneath has errors of its own.
        detail = " ".join(str(error).split())[:300] or gist(error)
        raise ModelError(f"timm can't load it: {detail}") from error
    # For any other number, timm drops the trained head and makes a random one.
    if classes != model.pretrained_cfg.get("num_classes"):
        raise ModelError(f"it has {classes} labels, but config.json has another num_classes")
    return model.eval().requires_grad_(False)


def _network(
    model: Any,
    run: Callable[[Tensor], Tensor],
    card: ImageCard,
    settings: Compute,
    device: torch.device,
) -> Network:
    if is_resnet := type(model) is ResNet:
        fold_batch_norms(model)
    return vector_network(model, run, card, RESNET if is_resnet else Traits(), settings, device)
