import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from tests.support import SST2
from tests.support.kserve import column, refused
from tests.support.pictures import CAT


@pytest.fixture(scope="module")
def positive():
    """transformers' score for POSITIVE."""
    tokenizer = AutoTokenizer.from_pretrained(SST2)
    model = AutoModelForSequenceClassification.from_pretrained(SST2)

    def score(text, pair=None):
        inputs = tokenizer(text, pair, truncation=True, return_tensors="pt")
        with torch.no_grad():
            return model(inputs["input_ids"]).logits.softmax(1)[0, 1].item()

    return score


def score_of(result):
    return next(item["score"] for item in result["labels"] if item["label"] == "POSITIVE")


@pytest.mark.slow
def test_sst2_gives_the_reference_accuracy_and_scores(triton, positive, sst2):
    with ThreadPoolExecutor(32) as pool:
        results = list(pool.map(lambda row: triton.classify("sentiment", row[0]), sst2))
    right = sum((score_of(r) > 0.5) == label for r, (_, label) in zip(results, sst2, strict=True))
    assert abs(right - 794) <= 1
    for result, (sentence, _) in zip(results[::8], sst2[::8], strict=True):
        assert score_of(result) == pytest.approx(positive(sentence), abs=1e-3)


def test_a_text_gets_the_same_answer_alone_and_among_others(triton):
    mine = "It is a film, I suppose."
    alone = score_of(triton.classify("sentiment", mine))
    before = triton.counts("sentiment_classifier")
    with ThreadPoolExecutor(24) as pool:
        texts = ["dull " * 90, "wow", mine] * 8
        crowd = list(pool.map(lambda text: triton.classify("sentiment", text), texts))
    items, batches = triton.counts("sentiment_classifier") - before
    assert batches < items == 24
    assert [score_of(result) for result in crowd[2::3]] == pytest.approx([alone] * 8, abs=1e-5)


def test_several_texts_and_pairs_share_a_request(either, positive):
    texts, pairs = ["Très bien 🙂", "", "It is long."], ["", "", "And it is awful."]
    result = either.infer("sentiment", {"TEXT": column(*texts), "TEXT_PAIR": column(*pairs)})
    for index, (text, pair) in enumerate(zip(texts, pairs, strict=True)):
        expected = positive(text, pair or None)
        assert score_of(json.loads(result.as_numpy("RESULT")[index, 0])) == pytest.approx(
            expected, abs=1e-4
        )
        assert result.as_numpy("LABEL")[index, 0] == (
            b"POSITIVE" if expected > 0.5 else b"NEGATIVE"
        )
        assert result.as_numpy("SCORE")[index, 0] == pytest.approx(
            max(expected, 1 - expected), abs=1e-4
        )


def test_a_long_text_is_truncated_and_marked_or_else_refused(either, positive):
    text = "so so " * 300 + "wonderful"
    result = either.classify("sentiment", text)
    assert result["truncated"]
    assert score_of(result) == pytest.approx(positive(text), abs=1e-3)
    assert not either.classify("sentiment", "short", truncate=False)["truncated"]
    with refused(r"TEXT\[0\]: too long; expected at most 512 tokens"):
        either.classify("sentiment", text, truncate="false")


def test_top_labels_limits_the_list(triton):
    assert len(triton.classify("sentiment", "fine", top_labels=1)["labels"]) == 1


@pytest.mark.parametrize(
    ("ids", "mask", "message"),
    [
        ([101, 30522], [1, 1], r"token_ids\[0\]: expected 0 to 30521, got 30522 at position 1"),
        ([101, -1], [1, 1], "got -1"),
        ([101, 102], [1], "attention_mask: expected the shape of token_ids"),
        ([101, 102], [0, 0], "at least one 1"),
        ([101] * 513, [1] * 513, "expected 1 to 512 tokens"),
    ],
)
def test_bad_token_ids_never_reach_the_network(triton, ids, mask, message):
    with refused(message):
        triton.infer(
            "sentiment_classifier",
            {"token_ids": np.array([ids]), "attention_mask": np.array([mask])},
        )


def test_analyze_runs_both_branches_on_one_request(either):
    inputs = {"IMAGE": column(CAT.read_bytes()), "TEXT": column("What a lovely cat.")}
    result = either.infer("analyze", inputs, top_k=1, top_labels=1)
    assert result.as_numpy("CLASS_IDS").tolist() == [[17]]
    assert [item["label"] for item in json.loads(result.as_numpy("RESULT")[0, 0])["labels"]] == [
        "POSITIVE"
    ]


def test_analyze_gives_one_branch_alone_and_fails_if_either_does(triton):
    inputs = {
        "IMAGE": column(CAT.read_bytes()),
        "TEXT": column("Bad."),
        "TEXT_PAIR": column("Awful."),
    }
    assert triton.infer("analyze", inputs, outputs=["LABEL"]).as_numpy("LABEL").tolist() == [
        [b"NEGATIVE"]
    ]
    assert triton.infer("analyze", inputs, ["CLASS_IDS"]).as_numpy("CLASS_IDS")[0, 0] == 17
    with refused(r"IMAGE\[0\]"):
        triton.infer("analyze", inputs | {"IMAGE": column(b"\0")})
