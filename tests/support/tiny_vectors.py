"""Tiny seeded embedding models and cross-encoders, in sentence-transformers' older layout."""

import json

import torch
from safetensors.torch import save_file

from tests.support.tiny_texts import save_text_model

WIDTH = 8
PROMPTS = {"query": "good ", "document": "bad "}


def write_json(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value))


def edit_json(path, **changes):
    write_json(path, json.loads(path.read_text()) | changes)


def save_embedding_model(folder, *, max_tokens=16, dense=None, normalize=True, **options):
    """Mean pooling, then a Dense layer of `dense` outputs. It knows the words of `tiny_texts`."""
    save_text_model(folder)
    paths = {"Transformer": "", "Pooling": "1_Pooling"}
    pooling = {"word_embedding_dimension": WIDTH, "pooling_mode_mean_tokens": True}
    write_json(folder / "1_Pooling" / "config.json", pooling)
    if dense:
        paths["Dense"] = "2_Dense"
        write_json(folder / "2_Dense/config.json", {"in_features": WIDTH, "out_features": dense})
        weights = torch.nn.Linear(WIDTH, dense).state_dict(prefix="linear.")
        save_file(weights, folder / "2_Dense" / "model.safetensors")
    if normalize:
        paths["Normalize"] = f"{len(paths)}_Normalize"
    modules = [
        {"idx": n, "name": str(n), "path": path, "type": f"sentence_transformers.models.{kind}"}
        for n, (kind, path) in enumerate(paths.items())
    ]
    write_json(folder / "modules.json", modules)
    write_json(folder / "sentence_bert_config.json", {"max_seq_length": max_tokens})
    write_json(folder / "config_sentence_transformers.json", {"prompts": PROMPTS, **options})
    return folder


def save_cross_encoder(folder, *, max_tokens=32):
    return save_text_model(folder, num_labels=1, max_position_embeddings=max_tokens)
