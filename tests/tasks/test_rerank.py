"""A rerank pipeline's stages, in process, beside a CrossEncoder on the same folder."""

import pytest
import torch
from sentence_transformers import CrossEncoder

from tests.support.in_process import TextPipeline
from tests.support.tiny_texts import save_text_model
from tests.support.tiny_vectors import edit_json, save_cross_encoder, save_embedding_model
from tritonpipe.errors import ModelError

DOCUMENTS = ["good film", "", "bad " * 60, "film"]


def test_the_length_and_the_prompt_that_the_library_saved_are_followed(tmp_path):
    model = CrossEncoder(
        str(save_cross_encoder(tmp_path / "plain")),
        max_length=12,
        prompts={"search": "film "},
        default_prompt_name="search",
        device="cpu",
    )
    model.save(str(tmp_path / "model"), create_model_card=False)
    pairs = [("good", document) for document in DOCUMENTS]
    reply = TextPipeline(tmp_path, "rerank", "model").tensors(*pairs)
    expected = model.predict(pairs, activation_fn=torch.nn.Sigmoid())
    assert reply["SCORE"][:, 0] == pytest.approx(expected, abs=1e-5)
    assert reply["TRUNCATED"][:, 0].tolist() == [False, False, True, False]


def test_a_model_that_is_no_one_score_cross_encoder_is_refused_by_name(tmp_path):
    causal = save_cross_encoder(tmp_path / "causal")
    edit_json(causal / "config.json", architectures=["Qwen3ForCausalLM"])
    for folder, message in {
        causal: "it is a Qwen3ForCausalLM",
        save_text_model(tmp_path / "nli", num_labels=3): "3 labels.*text-classification",
        save_embedding_model(tmp_path / "embedder"): "saved as a SentenceTransformer",
    }.items():
        with pytest.raises(ModelError, match=message):
            TextPipeline(tmp_path, "rerank", folder)
