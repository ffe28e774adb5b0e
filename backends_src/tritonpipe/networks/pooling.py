"""A network's last layer as one vector for each picture."""

import logging

from torch import Tensor, nn

from tritonpipe.contract.settings import Pooling
from tritonpipe.errors import ModelError

_CLASS_TOKENS = ("cls_token", "class_embedding")

log = logging.getLogger(__name__)


def choose_pooling(
    model: nn.Module, asked: Pooling | None, last: Tensor, *, has_pooler: bool
) -> Pooling:
    """What is asked for, or else the first that suits the model and its `last` layer."""
    names = [name for name, _ in model.named_parameters()]
    has_token = last.ndim == 3 and any(name.endswith(_CLASS_TOKENS) for name in names)
    able: dict[Pooling, bool] = {"pooler": has_pooler, "cls": has_token, "mean": last.ndim > 2}
    choices = [pooling for pooling, can in able.items() if can]
    pooling = asked or next(iter(choices), "pooler")
    if pooling not in choices:
        lack = {"pooler": "trained pooler", "cls": "class token", "mean": "tokens or feature map"}
        raise ModelError(f"it has no {lack[pooling]}; set pooling to {' or '.join(choices)}")
    log.info("pooling: %s", pooling)
    return pooling


def pool(features: Tensor, pooling: Pooling | None, *, channels_last: bool = False) -> Tensor:
    """FP32 [B,D], from tokens [B,N,D], a feature map, or what is already a vector.

    A feature map is [B,D,H,W], or with `channels_last` [B,H,W,D].
    """
    features = features.float()
    if pooling == "cls":
        return features[:, 0]
    if pooling == "mean":
        return features.mean(1 if features.ndim == 3 else (1, 2) if channels_last else (2, 3))
    return features.reshape(len(features), -1)
