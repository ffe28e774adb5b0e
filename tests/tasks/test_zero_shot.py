"""Zero-shot pipelines in process, beside transformers' pipeline on the same seeded models."""

import json

import pytest
import torch
import transformers

from tests.support.in_process import TextPipeline
from tests.support.tiny_texts import WORDS, save_inference_model, save_text_model
from tritonpipe import InvalidInput
from tritonpipe.errors import ModelError

TASK = "zero-shot-classification"
LABELS = ["good", "bad film", "film"]


def save_bart(folder):
    """It classifies by its last end-of-text token, and wants as many of those in every text."""
    torch.manual_seed(0)
    sizes = {"layers": 1, "attention_heads": 1, "ffn_dim": 8}
    config = transformers.BartConfig(
        vocab_size=len(WORDS),
        d_model=8,
        init_std=0.5,
        max_position_embeddings=32,
        id2label=dict(enumerate(["contradiction", "neutral", "entailment"])),
        label2id={"contradiction": 0, "neutral": 1, "entailment": 2},
        **{f"{half}_{name}": n for half in ("encoder", "decoder") for name, n in sizes.items()},
        **{"pad_token_id": 0, "bos_token_id": 2, "eos_token_id": 3, "decoder_start_token_id": 3},
    )
    transformers.BartForSequenceClassification(config).save_pretrained(folder)
    vocabulary = {word: index for index, word in enumerate(WORDS)}
    names = ["input_ids", "attention_mask"]
    tokenizer = transformers.BertTokenizer(vocabulary, model_max_length=32, model_input_names=names)
    tokenizer.save_pretrained(folder)
    return folder


MODELS = {
    "bert": save_inference_model,
    "two classes": lambda folder: save_inference_model(folder, ["ENTAILMENT", "not_entailment"]),
    "bart": save_bart,
}


@pytest.fixture(scope="module", params=MODELS)
def folder(request, tmp_path_factory):
    return MODELS[request.param](tmp_path_factory.mktemp("zero-shot") / "model")


@pytest.fixture(scope="module")
def classify(tmp_path_factory):
    folder = save_inference_model(tmp_path_factory.mktemp("zero-shot") / "model")
    return TextPipeline(folder.parent, TASK, folder, max_hypotheses=8)


def scores(results):
    return [{each["label"]: each["score"] for each in result["labels"]} for result in results]


def test_scores_are_those_of_transformers(folder):
    reference = transformers.pipeline(TASK, str(folder), device="cpu")
    classify = TextPipeline(folder.parent, TASK, folder)
    texts = ["good film", "bad [SEP] good", "bad good " * 40]
    for options in (
        {"candidate_labels": "good, bad film,,film"},
        {"candidate_labels": LABELS, "multi_label": True},
        {"candidate_labels": ["good"]},
        {"candidate_labels": ["good, bad", *(f"{n * 'film '}bad" for n in range(6))]},
        {"candidate_labels": LABELS, "hypothesis_template": "film " * 20 + "{0}"},
    ):
        spelt = {k: json.dumps(v) if isinstance(v, list) else v for k, v in options.items()}
        for text, found in zip(texts, scores(classify(*texts, **spelt)), strict=True):
            expected = reference(text, **options)
            by_label = dict(zip(expected["labels"], expected["scores"], strict=True))
            assert found == pytest.approx(by_label, abs=1e-4)
            assert list(found.values()) == sorted(found.values(), reverse=True)


def test_keys_are_the_defaults_of_the_parameters(tmp_path):
    folder = save_inference_model(tmp_path / "model")
    keys = {"candidate_labels": LABELS, "hypothesis_template": "film {}", "multi_label": True}
    reference = transformers.pipeline(TASK, str(folder), device="cpu")
    classify = TextPipeline(folder.parent, TASK, folder, **keys)
    for given in ({}, {"multi_label": False}, {"candidate_labels": "bad,film"}):
        expected = reference("good", **keys | given)
        [found] = scores(classify("good", top_labels=2, **given))
        assert list(found) == expected["labels"][:2]
        assert list(found.values()) == pytest.approx(expected["scores"][:2], abs=1e-4)


def test_a_label_that_comes_twice_counts_once(classify):
    once, twice = (classify("film", candidate_labels=it) for it in ("a,good", "a,good, a"))
    assert scores(twice) == scores(once)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({}, "parameter candidate_labels: expected at least one label"),
        ({"candidate_labels": " , "}, "expected at least one label"),
        ({"candidate_labels": '["a", '}, "candidate_labels: expected a JSON list"),
        ({"candidate_labels": "[" * 100_000}, "candidate_labels: expected a JSON list"),
        ({"candidate_labels": '["a", ["b"]]'}, "candidate_labels: expected a valid string"),
        ({"candidate_labels": "a" * 1001}, "at most 1000 characters"),
        ({"candidate_labels": "a,b,c,d,e"}, "make 10 hypotheses; the limit is 8.*max_hypotheses"),
        ({"candidate_labels": "a", "hypothesis_template": "It is."}, "expected one {}"),
        ({"candidate_labels": "a", "hypothesis_template": "{:9999999999}"}, "expected one {}"),
        ({"candidate_labels": "a", "long_text": "window"}, "does not take window"),
    ],
)
def test_bad_parameters_are_refused_by_name(classify, parameters, message):
    with pytest.raises(InvalidInput, match=message):
        classify("good", "bad", **parameters)


def test_a_model_with_no_label_for_entailment_is_refused_until_one_is_named(tmp_path):
    folder = save_text_model(tmp_path / "model", logits=[0.0, 5.0, 1.0])
    with pytest.raises(ModelError, match=r"LABEL_2.*`entailment_label`"):
        TextPipeline(folder.parent, TASK, folder)
    classify = TextPipeline(folder.parent, TASK, folder, entailment_label="LABEL_2")
    [found] = scores(classify("film", candidate_labels="good"))
    assert found["good"] == pytest.approx(torch.sigmoid(torch.tensor(1.0)).item())
