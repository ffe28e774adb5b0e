"""Reads a text model's labels, token limit and activation from its transformers folder."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tritonpipe.contract.settings import Activation, ModelSettings
from tritonpipe.errors import ModelError, blame
from tritonpipe.models.hub import network_folder
from tritonpipe.models.sources import config_activation, config_labels, locate, read_json

# These model types start positions just after the padding id, so they take fewer tokens.
_OFFSET_POSITIONS = ("roberta", "xlm-roberta", "camembert", "longformer", "mpnet")


@dataclass(frozen=True)
class TextCard:
    folder: Path
    labels: tuple[str, ...]
    max_tokens: int
    activation: Activation
    """What turns a whole text's logits into its scores."""
    tokenizer_options: dict[str, Any]


def describe_text_model(settings: ModelSettings, root: Path, *, weights: bool = False) -> TextCard:
    with blame(settings.model):
        source = locate(settings, root, weights=weights)
        if source.kind != "transformers":
            raise ModelError("a text model must be a hub id or a transformers folder")
        folder = network_folder(source.path)
        config = read_json(folder / "config.json")
        options = read_json(folder / "tokenizer_config.json")

    positions = position_limit(config) or config.get("n_positions") or 512
    labels = config_labels(config)
    return TextCard(
        folder,
        labels,
        int(min(positions, options.get("model_max_length") or positions)),
        config_activation(config, len(labels)),
        {"model_type": config.get("model_type", ""), **options},
    )


def position_limit(config: dict[str, Any]) -> int | None:
    """The most tokens that a model has positions for, if its config states that."""
    positions: int | None = config.get("max_position_embeddings")
    if positions and config.get("model_type") in _OFFSET_POSITIONS:
        positions -= config.get("pad_token_id", 1) + 1
    return positions
