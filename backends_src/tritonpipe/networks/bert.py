"""The forward pass of the BERT family, with no work spent on padding.

Nearly all of the time goes to linear layers, which treat each token alone. So the real tokens of
all texts are packed into one matrix, and are spread back into rows only for attention.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from tritonpipe.networks.outputs import Outputs
from tritonpipe.networks.runtime import Runtime

_BERT_PARTS = {
    "query": "attention.self.query",
    "key": "attention.self.key",
    "value": "attention.self.value",
    "attention_out": "attention.output.dense",
    "attention_norm": "attention.output.LayerNorm",
    "up": "intermediate.dense",
    "down": "output.dense",
    "output_norm": "output.LayerNorm",
}
_DISTILBERT_PARTS = {
    "query": "attention.q_lin",
    "key": "attention.k_lin",
    "value": "attention.v_lin",
    "attention_out": "attention.out_lin",
    "attention_norm": "sa_layer_norm",
    "up": "ffn.lin1",
    "down": "ffn.lin2",
    "output_norm": "output_layer_norm",
}
_MPNET_PARTS = _BERT_PARTS | {
    "query": "attention.attn.q",
    "key": "attention.attn.k",
    "value": "attention.attn.v",
    "attention_out": "attention.attn.o",
    "attention_norm": "attention.LayerNorm",
}
_PARTS = {
    **dict.fromkeys(("bert", "roberta", "xlm-roberta", "camembert"), _BERT_PARTS),
    "distilbert": _DISTILBERT_PARTS,
    "mpnet": _MPNET_PARTS,
}

Positions = Literal["first", "unmasked", "all"]
"""Those of a text whose states are read: by a classifier, an embedder and a per-token model."""


@dataclass(frozen=True)
class Packing:
    """Moves between rows of texts [B,L,D] and a matrix of tokens [T,D]."""

    texts: int
    length: int
    kept: Tensor | None = None
    """Flat positions of the tokens in the matrix; None for all."""

    def pack(self, rows: Tensor) -> Tensor:
        tokens = rows.flatten(0, 1)
        return tokens if self.kept is None else tokens.index_select(0, self.kept)

    def unpack(self, tokens: Tensor) -> Tensor:
        if self.kept is not None:
            padded = tokens.new_zeros(self.texts * self.length, tokens.shape[1])
            tokens = padded.index_copy_(0, self.kept, tokens)
        return tokens.view(self.texts, self.length, -1)


class EncoderLayer(nn.Module):
    def __init__(self, original: nn.Module, parts: dict[str, str], heads: int) -> None:
        super().__init__()
        part = {role: original.get_submodule(name) for role, name in parts.items()}
        self.heads = heads
        self.query, self.key, self.value = part["query"], part["key"], part["value"]
        self.attention_out, self.attention_norm = part["attention_out"], part["attention_norm"]
        self.feed_forward = nn.Sequential(part["up"], nn.GELU(), part["down"])
        self.output_norm = part["output_norm"]

    def forward(
        self, tokens: Tensor, packing: Packing, visible: Tensor, first_only: bool
    ) -> Tensor:
        """With `first_only`, each text's first token comes out: a classifier reads no other."""
        key = self._by_head(packing.unpack(self.key(tokens)))
        value = self._by_head(packing.unpack(self.value(tokens)))
        if first_only:
            tokens, packing = packing.unpack(tokens)[:, 0].contiguous(), Packing(packing.texts, 1)
            visible = visible[:, :, :1]
        query = self._by_head(packing.unpack(self.query(tokens)))
        attended = scaled_dot_product_attention(query, key, value, visible)
        projected = self.attention_out(packing.pack(attended.transpose(1, 2).flatten(2)))
        tokens = self.attention_norm(tokens + projected)
        result: Tensor = self.output_norm(tokens + self.feed_forward(tokens))
        return result

    def _by_head(self, rows: Tensor) -> Tensor:
        return rows.view(*rows.shape[:2], self.heads, -1).transpose(1, 2)


class Bert:
    @staticmethod
    def can_run(config: Any) -> bool:
        return (
            config.model_type in _PARTS
            and getattr(config, "hidden_act", getattr(config, "activation", None)) == "gelu"
            and getattr(config, "position_embedding_type", "absolute") == "absolute"
            and not getattr(config, "is_decoder", False)
        )

    def __init__(self, model: Any, runtime: Runtime, read: Positions) -> None:
        self._runtime, self._first_only = runtime, read == "first"
        # Packing gives each batch its own shape, and drops the predictions at masked positions.
        self._packed = not runtime.engine.static_shapes and read != "all"
        body, model_type = model.base_model, model.config.model_type
        self._has_types = model_type not in ("distilbert", "mpnet")
        encoder = body.transformer if model_type == "distilbert" else body.encoder
        parts, heads = _PARTS[model_type], model.config.num_attention_heads
        self._embed = body.embeddings.to(runtime.device)
        self._layers = nn.ModuleList(EncoderLayer(layer, parts, heads) for layer in encoder.layer)
        runtime.place(self._layers)
        self._position_bias = None
        if model_type == "mpnet":  # It adds a bias for the tokens' distance to every attention.
            del encoder.layer  # Or the weights that the engine has replaced would stay in memory.
            self._position_bias = encoder.to(runtime.device).compute_position_bias

    def __call__(
        self, ids: Tensor, mask: Tensor, types: Tensor, positions: Tensor | None = None
    ) -> Outputs:
        segments = {"token_type_ids": types} if self._has_types else {}
        rows = self._embed(input_ids=ids, position_ids=positions, **segments)
        visible = mask.bool()
        packing = Packing(len(ids), ids.shape[1])
        if self._packed and not visible.all():
            needed = visible.clone()
            needed[:, 0] = True  # The classifier reads this one even if it is masked.
            packing = Packing(len(ids), ids.shape[1], needed.flatten().nonzero()[:, 0])

        visible = visible[:, None, None]
        if self._position_bias:
            visible = self._position_bias(rows[:1]).where(visible, -torch.inf)
        tokens = packing.pack(rows)
        with self._runtime.autocast():
            for layer in self._layers:
                first_only = layer is self._layers[-1] and self._first_only
                tokens = layer(tokens, packing, visible, first_only)
        return {"states": (tokens if self._first_only else packing.unpack(tokens)).float()}


def bert_head(model: Any, layers: Sequence[str]) -> nn.Module:
    """From states [N,D] to logits [N,C], in FP32. `layers` are as in a task's `heads`."""
    return nn.Sequential(
        *(
            getattr(nn, name)() if name[0].isupper() else model.get_submodule(name)
            for name in layers
        )
    )
