"""Pairs, entities and masks with real models, beside transformers."""

import json

import numpy as np
import pytest
import torch
import transformers

from tests.support.kserve import column, refused
from tests.support.server import tritonpipe
from tritonpipe import Client

NER = "dslim/bert-base-NER"
MASKED = "distilbert/distilbert-base-uncased"
RANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
TEXTS = [
    "Wolfgang Schäuble met Zoë at the Café de Flore in Paris.",
    "🙂🎉 👩‍👩‍👧 Angela Merkel visited 東京 and then New York with IBM",
    "  e\u0301le\u0300ve\tJohn  Smith\nMary Jones [SEP] Oslo",
    "nothing here",
    "",
]


def results(triton, model, texts, **parameters):
    reply = triton.infer(model, {"TEXT": column(*texts)}, **parameters)
    return [json.loads(text) for [text] in reply.as_numpy("RESULT")]


def test_entities_are_those_of_transformers_pipeline(triton):
    reference = transformers.pipeline("ner", NER, aggregation_strategy="first", device="cpu")
    found = results(triton, "people", TEXTS)
    assert sum(len(result["entities"]) for result in found) > 9
    for text, result in zip(TEXTS, found, strict=True):
        assert result["entities"] == [
            {
                "label": entity["entity_group"],
                "score": pytest.approx(entity["score"], abs=1e-4),
                "text": text[entity["start"] : entity["end"]],
                "start": entity["start"],
                "end": entity["end"],
            }
            for entity in (reference(text) if text else [])
        ]


def test_fillers_are_those_of_transformers_pipeline(triton):
    reference = transformers.pipeline("fill-mask", MASKED, top_k=3, device="cpu")
    one, two = "Paris is the [MASK] of France.", "The [MASK] sat on the [MASK] all day."
    found = results(triton, "gaps", [one, two], top_labels=3)
    for result, masks in zip(found, ([reference(one)], reference(two)), strict=True):
        assert result["masks"] == [
            [
                {
                    "token": filler["token_str"],
                    "token_id": filler["token"],
                    "score": pytest.approx(filler["score"], abs=1e-4),
                }
                for filler in mask
            ]
            for mask in masks
        ]


def test_a_pair_is_scored_by_the_sigmoid_of_its_one_logit(triton):
    query, passages = "How big is Berlin?", ["Berlin has 3.5 million people.", "Cats purr."]
    inputs = transformers.AutoTokenizer.from_pretrained(RANKER)(
        [query] * 2, passages, padding=True, return_tensors="pt"
    )
    with torch.no_grad():
        model = transformers.AutoModelForSequenceClassification.from_pretrained(RANKER)
        expected = model(**inputs).logits.sigmoid().numpy()
    reply = triton.infer(
        "relevance", {"TEXT": column(query, query), "TEXT_PAIR": column(*passages)}
    )
    assert reply.as_numpy("SCORE") == pytest.approx(expected, rel=1e-3)


def test_what_a_task_cannot_answer_is_refused(triton):
    with refused(r"TEXT\[1\]: expected \[MASK\]"):
        results(triton, "gaps", ["A [MASK].", "No gap."])
    with refused("top_labels: 30000 is too many"):
        results(triton, "gaps", ["[MASK] " * 20], top_labels=30000)
    with refused("TEXT_PAIR: expected none"):
        triton.infer("people", {"TEXT": column("a"), "TEXT_PAIR": column("b")})


def test_vocabulary_wide_logits_come_only_when_asked_for_and_within_a_limit(triton):
    ones = np.ones((5, 8), np.int64)
    inputs = {"token_ids": ones * 2000, "attention_mask": ones}
    with refused("predictions would hold 1220880 logits"):
        triton.infer("gaps_classifier", inputs)
    tokens = triton.infer("gaps_classifier", inputs, outputs=["tokens"]).as_numpy("tokens")
    assert tokens.shape == (5, 8)


def test_the_client_and_the_command_show_each_task(text_server):
    with Client(text_server.url) as client:
        [entity] = client.classify("I love Oslo.", model="people").entities
        [fillers] = client.classify("Paris is the [MASK] of France.", model="gaps").masks
    assert (entity.label, entity.text, fillers[0].token) == ("LOC", "Oslo", "capital")

    def shown(model, text):
        return tritonpipe("classify", text, "--model", model, "--url", text_server.url).stdout

    assert shown("people", "I love Oslo.").split()[-3::2] == ["LOC", "Oslo"]
    assert "\n  capital 0.9" in shown("gaps", "Paris is the [MASK] of France.")
