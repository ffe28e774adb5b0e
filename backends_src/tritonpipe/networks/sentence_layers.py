"""From a text network's last layer to an embedding, as sentence-transformers computes it."""

from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from tritonpipe.contract.settings import TextPooling
from tritonpipe.errors import ModelError, gist
from tritonpipe.models.sentence_transformers import EmbeddingCard, Layer


def pool_tokens(modes: Sequence[TextPooling], states: Tensor, mask: Tensor, kept: Tensor) -> Tensor:
    """States [B,L,D] to a vector for each mode, end to end.

    `mask` [B,L] is 1 at a text's tokens, and `kept` at those of them that are pooled.
    """
    return torch.cat([_pool(mode, states, mask, kept.to(states.dtype)) for mode in modes], 1)


def _pool(mode: TextPooling, states: Tensor, mask: Tensor, kept: Tensor) -> Tensor:
    if mode == "max":
        return states.masked_fill(kept[:, :, None] == 0, -torch.inf).amax(1)
    if mode == "cls":
        return states.take_along_dim(kept.argmax(1)[:, None, None], 1)[:, 0]
    if mode == "lasttoken":
        weights = kept * (kept.cumsum(1) == kept.sum(1, keepdim=True))
    else:
        weights = kept * mask.cummax(1).values.cumsum(1) if mode == "weightedmean" else kept
    total = weights.sum(1, keepdim=True).clamp(min=1e-9)
    summed = (weights[:, None] @ states)[:, 0]
    return summed / (total.sqrt() if mode == "mean_sqrt_len_tokens" else total)


class Dense(nn.Module):
    def __init__(self, layer: Layer, weights: dict[str, Tensor]) -> None:
        super().__init__()
        outputs, inputs = weights["linear.weight"].shape
        self.linear = nn.Linear(inputs, outputs, bias="linear.bias" in weights)
        self.activation_function = _activation(layer.activation)
        self.residual: nn.Module | None = None
        if layer.residual:
            same = inputs == outputs
            self.residual = nn.Identity() if same else nn.Linear(inputs, outputs, bias=False)
        self.load_state_dict(weights)

    def forward(self, vectors: Tensor) -> Tensor:
        result: Tensor = self.activation_function(self.linear(vectors))
        return result if self.residual is None else result + self.residual(vectors)


class Normalize(nn.Module):
    def forward(self, vectors: Tensor) -> Tensor:
        return nn.functional.normalize(vectors)


def embedding_head(card: EmbeddingCard, width: int) -> nn.Module:
    """The layers that follow the pooling, in FP32. The network's states have `width` values."""
    head, vectors = nn.Sequential(), torch.zeros(1, width * len(card.pooling))
    for layer in card.layers:
        try:
            head.append(_module(layer).eval())
            vectors = head[-1](vectors)
        except ModelError:
            raise
        except Exception as error:  # Every file format underneath has errors of its own.
            raise ModelError(
                f"can't run its module {layer.kind} on the {vectors.shape[1]} values that it gets "
                f"with pooling {', '.join(card.pooling)}: {gist(error)}"
            ) from error
    return (head.append(Normalize()) if card.normalize else head).requires_grad_(False)


def _module(layer: Layer) -> nn.Module:
    if layer.kind == "Normalize":
        return Normalize()
    assert layer.weights, "the model was described without its weights"
    weights = _read_weights(layer.weights)
    if layer.kind == "Dense":
        return Dense(layer, weights)
    norm = nn.LayerNorm(len(weights["norm.weight"]))
    nn.ModuleDict({"norm": norm}).load_state_dict(weights)
    return norm


def _read_weights(path: Path) -> dict[str, Tensor]:
    if path.suffix == ".safetensors":
        return load_file(path)
    weights: dict[str, Tensor] = torch.load(path, "cpu", weights_only=True)
    return weights


def _activation(name: str) -> Callable[[Tensor], Tensor]:
    found = getattr(nn, name.rpartition(".")[2], None) if name.startswith("torch.nn.") else None
    if not (isinstance(found, type) and issubclass(found, nn.Module)):
        raise ModelError(f"the activation {name} of its module Dense is not implemented")
    return found()
