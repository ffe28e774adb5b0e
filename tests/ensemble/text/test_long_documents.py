"""Whole words, windows and answers with real models, through a real Triton."""

import json
import re

import pytest

from tests.support.kserve import column, refused
from tests.support.server import tritonpipe
from tritonpipe import Client

FILLER = "It rained all day, and nobody went out. "
NEWS = "Zoë Müller moved to São Paulo."


@pytest.fixture
def client(text_server):
    with Client(text_server.url) as client:
        yield client


def test_long_and_short_texts_share_a_request_for_entities(triton):
    texts = [NEWS, FILLER * 52 + NEWS, ""]
    reply = triton.infer("people", {"TEXT": column(*texts)}, long_text="window")
    short, long, empty = (json.loads(text) for [text] in reply.as_numpy("RESULT"))
    for text, result in zip(texts, (short, long), strict=False):
        found = [(e["label"], text[e["start"] : e["end"]]) for e in result["entities"]]
        assert found == [("PER", "Zoë Müller"), ("LOC", "São Paulo")]
        assert not result["truncated"]
    assert empty["entities"] == []


def test_an_answer_is_found_past_the_length_of_the_model(triton):
    contexts = [FILLER * 52 + NEWS, NEWS, ""]
    inputs = {"TEXT": column(*["Where did Zoë move to?"] * 3), "TEXT_PAIR": column(*contexts)}
    reply = triton.infer("qa", inputs).as_numpy
    assert [text.decode() for [text] in reply("ANSWER")] == ["São Paulo", "São Paulo", ""]
    assert json.loads(reply("RESULT")[0, 0])["answers"][0]["start"] == contexts[0].index("São")


def test_a_pair_is_scored_by_its_best_window(triton):
    document = FILLER * 52 + "Berlin has 3.5 million people."
    inputs = {"TEXT": column("How many people live in Berlin?"), "TEXT_PAIR": column(document)}
    cut, whole = (
        triton.infer("relevance", inputs, long_text=way).as_numpy("SCORE").item()
        for way in ("truncate", "window")
    )
    assert cut < 0.01 < whole


def test_too_many_windows_are_refused(triton):
    with refused("over 512 windows.*max_windows"):
        triton.infer("people", {"TEXT": column(FILLER * 6000)}, long_text="window")


def test_eval_scores_a_squad_file(text_server, tmp_path):
    qas = [
        {"question": "Who moved?", "answers": [{"text": "Zoë Müller"}]},
        {"question": "Where did Zoë move to?", "answers": [{"text": "Oslo"}]},
    ]
    path = tmp_path / "dev.json"
    path.write_text(json.dumps({"data": [{"paragraphs": [{"context": NEWS, "qas": qas}]}]}))
    shown = tritonpipe("eval", "--file", path, "--url", text_server.url).stdout
    assert "F1 of qa 50.0, exact match 50.0, on 2 questions" in shown


@pytest.mark.slow
def test_squad_f1_is_that_of_transformers(text_server, data):
    arguments = "--file", data / "squad" / "dev.json", "--url", text_server.url, "--json"
    scores = json.loads(tritonpipe("eval", *arguments).stdout)
    assert (scores["total"], scores["f1"]) == (325, pytest.approx(0.814, abs=0.005))


@pytest.mark.slow
def test_a_long_document_has_the_entities_of_its_sentences(client, data):
    articles = json.loads((data / "squad" / "dev.json").read_text())["data"]
    document = ""
    for paragraph in (each for article in articles for each in article["paragraphs"]):
        if len(document.split()) < 3000:
            document += paragraph["context"] + "\n\n"
    sentences = list(re.finditer(r"(?m)\S.*?(?:(?<=[a-z0-9)]{2})[.!?](?= [A-Z])|$)", document))
    results = client.classify_many([sentence[0] for sentence in sentences], model="people")
    expected = {
        (entity.label, sentence.start() + entity.start, sentence.start() + entity.end)
        for sentence, result in zip(sentences, results, strict=True)
        for entity in result.entities
    }
    entities = client.classify(document, model="people", long_text="window").entities
    found = {(entity.label, entity.start, entity.end) for entity in entities}
    assert len(found) == len(entities)
    assert len(found & expected) > 0.9 * max(len(found), len(expected)) > 300
