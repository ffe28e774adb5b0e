"""The text stages with tiny models, in this process."""

import json

import numpy as np
import pytest
import transformers
import yaml

from tests.support.tiny_texts import save_text_model
from tritonpipe.errors import InvalidInput, ModelError
from tritonpipe.testing import load_stage

KINDS = {
    "text-classification": "SequenceClassification",
    "token-classification": "TokenClassification",
    "fill-mask": "MaskedLM",
}


def stages(folder, *names, task="text-classification", settings=None, **config):
    save_text_model(folder / "model", KINDS[task], **config)
    pipeline = {"task": task, "model": "model", "precision": "fp32"} | (settings or {})
    (folder / "pipelines.yaml").write_text(yaml.safe_dump({"pipelines": {"p": pipeline}}))
    return [load_stage(f"p_{name}", folder) for name in names]


def tokens(tokenizer, *texts):
    reply = tokenizer(TEXT=list(texts))
    return {n: reply[n] for n in ("token_ids", "attention_mask", "wanted") if n in reply}


@pytest.mark.parametrize(
    ("problem_type", "logits", "best"),
    [
        ("regression", [4.2], 4.2),
        ("regression", [-7.5, -0.25, -300.0], -0.25),
        ("multi_label_classification", [0.0, -1.0], 0.5),
        ("single_label_classification", [0.0, float(np.log(3))], 0.75),
        (None, [4.2], 0.985226),
    ],
)
def test_scores_are_those_of_transformers_pipeline(tmp_path, problem_type, logits, best):
    tokenizer, classifier, labels = stages(
        tmp_path, "tokenizer", "classifier", "labels", logits=logits, problem_type=problem_type
    )
    reply = labels(**classifier(**tokens(tokenizer, "good film")), truncated=[False])
    reference = transformers.pipeline("text-classification", str(tmp_path / "model"), device="cpu")
    assert reply["SCORE"][0, 0] == pytest.approx(best)
    assert json.loads(reply["RESULT"][0, 0])["labels"] == [
        entry | {"score": pytest.approx(entry["score"])}
        for entry in reference("good film", top_k=None)
    ]


@pytest.mark.parametrize("task", KINDS)
def test_nan_from_the_model_fails_its_own_request_only(tmp_path, task):
    tokenizer, classifier = stages(tmp_path, "tokenizer", "classifier", task=task)
    good, bad = (tokens(tokenizer, text) for text in ("good [MASK] film", "poison [MASK]"))
    before, failed, after = classifier.batch([good, bad, good])
    assert isinstance(failed, ModelError)
    assert "NaN or infinity" in str(failed)
    for reply in (before, after):
        assert reply["predictions"] == pytest.approx(classifier(**good)["predictions"], abs=1e-5)


@pytest.mark.parametrize("value", [np.inf, -np.inf, np.nan])
def test_a_logit_that_is_not_finite_never_becomes_a_score(tmp_path, value):
    tokenizer, classifier, labels = stages(
        tmp_path, "tokenizer", "classifier", "labels", logits=[1.0, value]
    )
    with pytest.raises(ModelError, match="NaN or infinity"):
        classifier(**tokens(tokenizer, "good"))
    with pytest.raises(InvalidInput, match=rf"predictions\[1\]: expected finite.* {value}"):
        labels(predictions=[[0, 1], [1, value]], truncated=[False, False])


def test_a_large_request_for_entities_is_held_to_max_logits_alone(tmp_path):
    tokenizer, classifier = stages(
        tmp_path,
        "tokenizer",
        "classifier",
        task="token-classification",
        settings={"max_logits": 400},
    )
    text = "good " * 98  # 100 tokens, of two logits each.
    assert classifier(**tokens(tokenizer, text, text))["predictions"].shape == (2, 100, 2)
    with pytest.raises(InvalidInput, match=r"600 logits; the limit is 400.*raise max_logits"):
        classifier(**tokens(tokenizer, text, text, text))
