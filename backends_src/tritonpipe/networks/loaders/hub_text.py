"""Text models from transformers."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
import transformers
from torch import Tensor, nn

from tritonpipe.contract.settings import ClassifierSettings, Precision
from tritonpipe.errors import ModelError, gist
from tritonpipe.models.sentence_transformers import EmbeddingCard
from tritonpipe.models.sources import read_json
from tritonpipe.models.texts import TextCard
from tritonpipe.networks.bert import Bert, bert_head
from tritonpipe.networks.loaders.pretrained import load_partly, load_pretrained
from tritonpipe.networks.outputs import Forward, Outputs
from tritonpipe.networks.runtime import Runtime, Traits, choose_runtime
from tritonpipe.networks.sentence_layers import embedding_head, pool_tokens
from tritonpipe.tasks.text import text_task
from tritonpipe.text.rows import TokenLimits

# Of these, sentence-transformers runs the encoder alone.
_ENCODERS = {"t5": "T5EncoderModel", "mt5": "MT5EncoderModel", "umt5": "UMT5EncoderModel"}
# These have no table of token types, and only ask whether two tokens have the same. This is how
# many their tokenizers give.
_RELATIVE_TYPES = {"xlnet": 4, "funnel": 3}


@dataclass(frozen=True)
class TextNetwork:
    body: Forward
    """Ids, mask, types and perhaps positions [B,L] to `states`: [B,D], or per token [B,L,D]."""
    head: Callable[[Tensor], Tensor]
    """States [N,D] to logits [N,C]. Not in `body`, so that it can skip positions."""
    runtime: Runtime
    limits: TokenLimits
    classes: int
    pad_id: int | None
    pads: bool
    """Whether a text may be padded, with no change to its answer."""
    is_bert: bool
    """Whether `body` is a `Bert`, which skips padding on the CPU, or transformers' own pass."""
    pool: Callable[[Tensor, Tensor, Tensor], Tensor] | None = None
    """For an embedder, between `body` and `head`. See `pool_tokens`."""
    end_id: int | None = None
    """BART and T5 read the last of these tokens, and need as many in every text of a batch."""


def load(card: TextCard, settings: ClassifierSettings, device: torch.device) -> TextNetwork:
    if isinstance(card, EmbeddingCard):
        return _load_embedder(card, settings, device)
    task = text_task(settings.task)
    model = load_pretrained(getattr(transformers, task.auto_class), card.folder, settings.task)
    config, limits = model.config, _limits(model, card)
    per_token, is_bert = task.per_token, config.model_type in task.heads and Bert.can_run(config)
    pad_id = getattr(config, "pad_token_id", None)
    end_id = config.eos_token_id if getattr(config, "is_encoder_decoder", False) else None
    pads = pad_id is not None and (
        is_bert or _ignores_padding(model, pad_id, limits.tokens, end_id)
    )
    body: Forward
    if is_bert:
        # Nobody has shown that BF16 keeps a per-token or a regression model's accuracy.
        needs_precision = per_token or card.activation == "none"
        safe: tuple[Precision, ...] = ("fp16",) if needs_precision else ("fp16", "bf16")
        runtime = choose_runtime(device, settings, Traits(safe, fusable=True, quantisable=True))
        body = Bert(model, card, runtime, first_only=not per_token)
        head = bert_head(model, task.heads[config.model_type]).to(device)
    else:
        runtime = choose_runtime(device, settings, Traits())
        body, head = (
            _transformers_forward(model, runtime, takes_types=limits.types > 0),
            nn.Identity(),
        )
    classes = config.vocab_size if task.vocabulary_wide else config.num_labels
    return TextNetwork(body, head, runtime, limits, classes, pad_id, pads, is_bert, end_id=end_id)


def _load_embedder(
    card: EmbeddingCard, settings: ClassifierSettings, device: torch.device
) -> TextNetwork:
    """Its `head` gives embeddings in the place of logits."""
    model_type = read_json(card.folder / "config.json").get("model_type", "")
    auto_class = getattr(transformers, _ENCODERS.get(model_type, "AutoModel"))
    model, _ = load_partly(auto_class, card.folder, settings.task, "pooler.")
    width = _state_width(model)
    head = embedding_head(card, width).to(device)
    limits, is_bert = _limits(model, card), Bert.can_run(model.config)
    pad_id = getattr(model.config, "pad_token_id", None) or 0  # The mask tells where a text ends.
    pads = is_bert or _ignores_padding(model, pad_id, limits.tokens)
    traits = Traits(("fp16", "bf16"), fusable=True, quantisable=True) if is_bert else Traits()
    runtime = choose_runtime(device, settings, traits)
    body: Forward
    if is_bert:
        body = Bert(model, card, runtime, first_only=False)
    else:
        body = _transformers_forward(model, runtime, takes_types=limits.types > 0)
    pool = partial(pool_tokens, card.pooling)
    return TextNetwork(body, head, runtime, limits, 0, pad_id, pads, is_bert, pool)


def _state_width(model: Any) -> int:
    ones = torch.ones(1, 8, dtype=torch.int64)
    try:
        return int(model(input_ids=ones, attention_mask=ones).last_hidden_state.shape[2])
    except Exception as error:  # Each architecture fails in its own way.
        raise ModelError(
            f"a {type(model).__name__} gives no state for each token of a text: {gist(error)}"
        ) from error


def _ignores_padding(model: Any, pad_id: int, most_tokens: int, end_id: int | None = None) -> bool:
    """Whether padding leaves an FP32 model's answer as it is. In FNet and ConvBERT it does not."""
    length = min(8, most_tokens // 2)
    mask = torch.tensor([[1] * length + [0] * length])
    ids = mask.where(mask.bool(), pad_id)
    if end_id is not None:
        ids[0, length - 1] = end_id
    alone = _answer(model(input_ids=ids[:, :length], attention_mask=mask[:, :length]))[0]
    padded = _answer(model(input_ids=ids, attention_mask=mask))[0]
    return torch.allclose(alone, padded[: len(alone)], rtol=1e-4, atol=1e-4)


def _answer(output: Any) -> Tensor:
    """A transformers model's logits, or if it has no head, its last layer."""
    if "start_logits" in output:
        return torch.stack([output.start_logits, output.end_logits], dim=-1)
    found: Tensor = output.logits if "logits" in output else output.last_hidden_state
    return found


def _limits(model: Any, card: TextCard) -> TokenLimits:
    takes = inspect.signature(model.forward).parameters
    types = getattr(
        model.config, "type_vocab_size", _RELATIVE_TYPES.get(model.config.model_type, 0)
    )
    return TokenLimits(
        card.max_tokens,
        model.get_input_embeddings().num_embeddings,
        types if "token_type_ids" in takes else 0,
        getattr(model.config, "max_position_embeddings", 0) if "position_ids" in takes else 0,
    )


def _transformers_forward(model: Any, runtime: Runtime, takes_types: bool) -> Forward:
    runtime.place(model)
    model.config.use_cache = False  # A decoder would keep its keys and values for a next token.

    def forward(
        ids: Tensor, mask: Tensor, types: Tensor, positions: Tensor | None = None
    ) -> Outputs:
        optional = {"token_type_ids": types if takes_types else None, "position_ids": positions}
        given = {name: value for name, value in optional.items() if value is not None}
        with runtime.autocast():
            return {"states": _answer(model(input_ids=ids, attention_mask=mask, **given)).float()}

    return forward
