"""The forward pass of the BERT family, with no work spent on padding.

Nearly all of the time goes to linear layers, which treat each token alone. So the real tokens of
all texts are packed into one matrix. Attention takes neighbouring texts of one length together.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from tritonpipe.models.texts import TextCard
from tritonpipe.networks.calibration import calibration_ids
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


@dataclass(frozen=True)
class Group:
    """Neighbouring texts of one length, in a matrix of tokens."""

    texts: int
    length: int
    visible: Tensor | None
    """Their attention mask, or its bias; None if every token sees every other."""


class EncoderLayer(nn.Module):
    def __init__(self, original: nn.Module, parts: dict[str, str], heads: int) -> None:
        super().__init__()
        part = {role: original.get_submodule(name) for role, name in parts.items()}
        self.heads = heads
        self.query_key_value = _side_by_side(part["query"], part["key"], part["value"])
        self.attention_out, self.attention_norm = part["attention_out"], part["attention_norm"]
        self.feed_forward = nn.Sequential(part["up"], nn.GELU(), part["down"])
        self.output_norm = part["output_norm"]

    def forward(self, tokens: Tensor, groups: Sequence[Group], first_only: bool) -> Tensor:
        """With `first_only`, each text's first token comes out: a classifier reads no other."""
        sizes = [group.texts * group.length for group in groups]
        projected = zip(self.query_key_value(tokens).split(sizes), groups, strict=True)
        attended = torch.cat([self._attend(*each, first_only) for each in projected])
        if first_only:
            parts = zip(tokens.split(sizes), groups, strict=True)
            tokens = torch.cat([part[:: group.length] for part, group in parts])
        tokens = self.attention_norm(tokens + self.attention_out(attended))
        result: Tensor = self.output_norm(tokens + self.feed_forward(tokens))
        return result

    def _attend(self, projected: Tensor, group: Group, first_only: bool) -> Tensor:
        by_head = projected.view(group.texts, group.length, 3, self.heads, -1)
        query, key, value = by_head.permute(2, 0, 3, 1, 4).unbind()
        visible = group.visible
        if first_only:
            query, visible = query[:, :, :1], None if visible is None else visible[:, :, :1]
        attended = scaled_dot_product_attention(query, key, value, visible)
        return attended.transpose(1, 2).flatten(2).flatten(0, 1)


def _side_by_side(*layers: Any) -> nn.Linear:
    """One linear layer that gives the outputs of all of them."""
    weight = torch.cat([layer.weight for layer in layers])
    joined = nn.Linear(weight.shape[1], len(weight), device="meta")
    joined.weight = nn.Parameter(weight)
    joined.bias = nn.Parameter(torch.cat([layer.bias for layer in layers]))
    return joined


class Bert:
    @staticmethod
    def can_run(config: Any) -> bool:
        return (
            config.model_type in _PARTS
            and getattr(config, "hidden_act", getattr(config, "activation", None)) == "gelu"
            and getattr(config, "position_embedding_type", "absolute") == "absolute"
            and not getattr(config, "is_decoder", False)
            and not getattr(config, "is_causal", False)
        )

    def __init__(self, model: Any, card: TextCard, runtime: Runtime, *, first_only: bool) -> None:
        """With `first_only`, `states` is [B,D], of each text's first token. Else it is [B,L,D]."""
        self._runtime, self._first_only = runtime, False
        body, model_type = model.base_model, model.config.model_type
        self._has_types = model_type not in ("distilbert", "mpnet")
        encoder = body.transformer if model_type == "distilbert" else body.encoder
        parts, heads = _PARTS[model_type], model.config.num_attention_heads
        self._embed = body.embeddings.to(runtime.device)
        self._layers = nn.ModuleList(EncoderLayer(layer, parts, heads) for layer in encoder.layer)
        del encoder.layer  # Or the weights that have been replaced would stay in memory.
        runtime.place(self._layers)
        self._position_bias = None
        if model_type == "mpnet":  # It adds a bias for the tokens' distance to every attention.
            self._position_bias = encoder.to(runtime.device).compute_position_bias
        if runtime.int8:
            ids = calibration_ids(card, model.config.vocab_size)
            sample = ids, torch.ones_like(ids), torch.zeros_like(ids)
            runtime.engine.quantise(self._layers, lambda: self(*sample))
        self._first_only = first_only  # Only now, so that every layer is calibrated on all tokens.

    def __call__(
        self,
        ids: Tensor,
        mask: Tensor,
        types: Tensor,
        positions: Tensor | None = None,
        *,
        lengths: Sequence[int] | None = None,
    ) -> Outputs:
        """Given the texts' `lengths`, it skips their padding, and each batch has its own shapes."""
        segments = {"token_type_ids": types} if self._has_types else {}
        rows = self._embed(input_ids=ids, position_ids=positions, **segments)
        visible = mask.bool()[:, None, None]
        if self._position_bias:
            visible = self._position_bias(rows[:1]).where(visible, -torch.inf)
        if lengths is None:
            real, tokens = None, rows.flatten(0, 1)
            groups = [Group(len(ids), ids.shape[1], visible)]
        else:
            real = torch.arange(ids.shape[1]) < torch.tensor(lengths)[:, None]
            tokens, groups = rows[real], list(_groups(lengths, visible))

        with self._runtime.autocast():
            for layer in self._layers:
                tokens = layer(tokens, groups, self._first_only and layer is self._layers[-1])
        if self._first_only:
            return {"states": tokens.float()}
        if real is None:
            return {"states": tokens.float().view_as(rows)}
        return {"states": torch.zeros_like(rows).index_put_((real,), tokens.float())}


def _groups(lengths: Sequence[int], visible: Tensor) -> Iterator[Group]:
    start = 0
    for length, members in groupby(lengths):
        texts = len(list(members))
        own = visible[start : start + texts, :, :length, :length]
        yield Group(texts, length, None if own.dtype == torch.bool and own.all() else own)
        start += texts


def bert_head(model: Any, layers: Sequence[str]) -> nn.Module:
    """From states [N,D] to logits [N,C], in FP32. `layers` are as in a task's `heads`."""
    return nn.Sequential(
        *(
            getattr(nn, name)() if name[0].isupper() else model.get_submodule(name)
            for name in layers
        )
    )
