"""Embeddings, reranking, zero-shot and token streams through a real Triton, on tiny models."""

import asyncio
import json
import runpy
import sys

import numpy as np
import pytest
import torch
import transformers
import typer
from sentence_transformers import CrossEncoder, SentenceTransformer
from sklearn.metrics import average_precision_score

from tests.support import ROOT
from tests.support.kserve import column, refused
from tests.support.tiny_vectors import write_json
from tritonpipe import AsyncClient, Client, InvalidInput
from tritonpipe.bench.workload import workload
from tritonpipe.cli import eval as eval_command
from tritonpipe.cli import stream as stream_command

ANSWERER = "distilbert/distilbert-base-cased-distilled-squad"
TEXTS = ["good", "bad film", "", "film good bad " * 20]
# An embedding window holds 14 tokens and a reranker's 28, and neighbours share a quarter.
WORDS = np.random.default_rng(0).choice(["good", "bad", "film"], 49).tolist()
TOKENS = [[2, 5, 7, 3, 6, 3], [2, 6, 3, 7, 3, 0]]
MASKS = [[1] * 6, [1] * 5 + [0]]


@pytest.fixture(scope="module")
def embedder(folder):
    return SentenceTransformer(str(folder / "vectors"), device="cpu")


@pytest.fixture(scope="module")
def reranker(folder):
    return CrossEncoder(str(folder / "ranker"), activation_fn=torch.nn.Sigmoid(), device="cpu")


@pytest.fixture
def run(text_server, capsys):
    """A command in this process: what it printed, and its exit status."""

    def run(module, **arguments):
        capsys.readouterr()
        try:
            module.command(url=text_server.url, **arguments)
        except typer.Exit as stop:
            return capsys.readouterr().out, stop.exit_code
        return capsys.readouterr().out, 0

    return run


def assert_close(found, expected, rtol=0):
    assert np.shape(found) == np.shape(expected)
    np.testing.assert_allclose(found, expected, rtol=rtol, atol=2e-5)


def test_embeddings_come_with_token_counts(triton, embedder):
    reply = triton.infer("vectors", {"TEXT": column(*TEXTS)}, prompt_name="query")
    assert_close(reply.as_numpy("EMBEDDING"), embedder.encode(TEXTS, prompt_name="query"))
    assert reply.as_numpy("TOKEN_COUNT").tolist() == [[4], [5], [3], [16]]
    assert reply.as_numpy("TRUNCATED").tolist() == [[False], [False], [False], [True]]
    alone = triton.infer("vectors", {"TEXT": column("good")}, ["EMBEDDING"], dimensions=2)
    expected = embedder.encode(["good"], truncate_dim=2, normalize_embeddings=True)
    assert_close(alone.as_numpy("EMBEDDING"), expected)


def test_a_long_text_gets_the_mean_of_its_windows(text_server, embedder):
    with Client(text_server.url) as client:
        short, long = client.embed_many(["bad", " ".join(WORDS[:25])], long_text="window")
    mean = embedder.encode([" ".join(WORDS[:14]), " ".join(WORDS[11:25])]).mean(axis=0)
    assert_close(long.embedding, mean / np.linalg.norm(mean))
    assert_close(short.embedding, embedder.encode("bad"))
    assert (long.token_count, long.truncated) == (27, False)


def test_scores_are_the_cross_encoders_and_an_empty_document_is_a_pair(triton, reranker):
    reply = triton.infer("ranker", {"TEXT": column(*["good"] * 4), "TEXT_PAIR": column(*TEXTS)})
    assert_close(reply.as_numpy("SCORE")[:, 0], reranker.predict([("good", t) for t in TEXTS]))
    assert reply.as_numpy("TRUNCATED")[:, 0].tolist() == [False, False, False, True]


def test_a_long_document_gets_the_score_of_its_best_window(text_server, reranker):
    with Client(text_server.url) as client:
        [found] = client.rerank("film", [" ".join(WORDS)], long_text="window")
    windows = [("film", " ".join(words)) for words in (WORDS[:28], WORDS[21:])]
    assert_close(found.score, reranker.predict(windows).max())
    assert not found.truncated


def test_bad_requests_are_refused_with_their_cause(triton):
    text = {"TEXT": column("good")}
    with refused("TEXT_PAIR"):
        triton.infer("ranker", text)
    with refused("TEXT_PAIR: expected none"):
        triton.infer("vectors", text | {"TEXT_PAIR": column("bad")})
    with refused("parameter dimensions: expected at most 6"):
        triton.infer("vectors", text, dimensions=7)
    with refused("at most 16 tokens"):
        triton.infer("vectors", {"TEXT": column(TEXTS[-1])}, truncate=False)


@pytest.mark.parametrize("model", ["vectors", "qa"])
def test_streams_have_the_shapes_of_ml_cpp(run, embedder, tmp_path, model):
    def traced(ids, mask):
        """What eland's wrapper gives for one text."""
        inputs = {"input_ids": torch.tensor([ids]), "attention_mask": torch.tensor([mask])}
        if model == "vectors":
            return embedder(inputs)["sentence_embedding"].detach()
        network = transformers.AutoModelForQuestionAnswering.from_pretrained(ANSWERER)
        return torch.stack(network(**inputs, return_dict=False)).detach()

    expected = list(map(traced, TOKENS, MASKS))
    rtol = 1e-5 if model == "qa" else 0  # That is a real model, whose logits are large.
    write_json(tmp_path / "in", {"request_id": "a", "tokens": TOKENS, "arg_1": MASKS})
    said, status = run(stream_command, source=tmp_path / "in", dialect="ml-cpp", model=model)
    opening, reply = json.loads(said)
    assert (status, opening["request_id"], "thread_settings" in opening) == (0, "ignore", True)
    assert_close(
        reply["result"]["inference"], np.array(torch.cat(expected).tolist(), ndmin=3), rtol
    )

    write_json(tmp_path / "in", {"token_ids": TOKENS[1], "attention_mask": MASKS[1]})
    reply = json.loads(run(stream_command, source=tmp_path / "in", model=model)[0])
    assert list(reply) == ["request_id", "predictions"]
    assert_close(reply["predictions"], expected[1].ravel(), rtol)


def test_eval_gives_an_embedders_spearman_correlation(run, embedder, tmp_path):
    others = ["bad", "film", "good film", "bad bad film"]
    order = np.argsort(embedder.encode(others) @ embedder.encode("good"))
    # The last two are rated in the wrong order: 1 - 6 * 2 / (4 * 15).
    rows = [f"good,{others[n]},{rating}" for n, rating in zip(order, (0, 1.5, 5, 4), strict=True)]
    (tmp_path / "sts.csv").write_text("\n".join([*rows, "good,poison,3"]))
    said, status = run(eval_command, file=tmp_path / "sts.csv", model="vectors", as_json=True)
    expected = {"model": "vectors", "total": 4, "spearman": 0.8, "failed": 1}
    assert (json.loads(said), status) == (pytest.approx(expected), 1)


def test_eval_gives_a_rerankers_mean_average_precision(run, reranker, tmp_path):
    documents = ["good", "bad", "film", "bad film", "bad"]
    labels = {"good": [1, 0, 0, 1, 1], "bad": [0, 0, 1, 0, 0], "film": [0] * 5}
    rows = [f"{q},{labels[q][n]},{text}" for n, text in enumerate(documents) for q in labels]
    (tmp_path / "qa.csv").write_text("\n".join(["qtext,label,atext", *rows]))
    said, _ = run(eval_command, file=tmp_path / "qa.csv", model="ranker")
    precisions = [
        average_precision_score(labels[query], reranker.predict([(query, d) for d in documents]))
        for query in ("good", "bad")
    ]
    assert f"MAP of ranker {100 * np.mean(precisions):.1f}, on 2 queries" in said


def test_the_search_example_shows_the_best_paragraph(
    text_server, reranker, tmp_path, monkeypatch, capsys
):
    (tmp_path / "a.txt").write_text("good\nfilm\n\nbad film\n")
    (tmp_path / "b.md").write_text("film")
    paragraphs = {"good film": "a.txt", "bad film": "a.txt", "film": "b.md"}
    best = max(paragraphs, key=lambda text: reranker.predict(("good", text)))
    arguments = [str(tmp_path), "good", "--top=1", "--url", text_server.url]
    monkeypatch.setattr(sys, "argv", ["search.py", *arguments])
    runpy.run_path(ROOT / "examples" / "search" / "search.py")
    heading, text = capsys.readouterr().out.splitlines()
    assert (heading.endswith(paragraphs[best]), text.strip()) == (True, best)


@pytest.fixture(scope="module")
def zero_shot(folder):
    return transformers.pipeline("zero-shot-classification", str(folder / "topics"), device="cpu")


def test_each_text_of_a_request_gets_the_zero_shot_scores_of_transformers(triton, zero_shot):
    texts, labels = ["good", "bad film", TEXTS[-1]], ["good, bad", "film", "bad"]
    reply = triton.infer("topics", {"TEXT": column(*texts)}, candidate_labels=json.dumps(labels))
    for row, expected in enumerate(zero_shot(texts, labels)):
        found = json.loads(reply.as_numpy("RESULT")[row, 0])["labels"]
        assert [each["label"] for each in found] == expected["labels"]
        assert_close([each["score"] for each in found], expected["scores"])
        assert reply.as_numpy("LABEL")[row, 0].decode() == expected["labels"][0]


@pytest.mark.parametrize(("truth", "given"), [(("good", "bad"), None), ("01", ["good,bad"])])
def test_eval_gives_a_zero_shot_accuracy(run, zero_shot, tmp_path, truth, given):
    texts = ["good", "bad film", "film", "good good film"]
    rows = [f"{text},{truth[n % 2]}" for n, text in enumerate(texts)]
    (tmp_path / "a.csv").write_text("\n".join(["text,label", *rows]))
    flags = {"candidate_labels": given, "hypothesis_template": "film {}", "as_json": True}
    said, _ = run(eval_command, file=tmp_path / "a.csv", model="topics", **flags)
    best = [it["labels"][0] for it in zero_shot(texts, "good,bad", hypothesis_template="film {}")]
    assert json.loads(said)["correct"] == sum(map(str.__eq__, best, ["good", "bad"] * 2))


@pytest.mark.parametrize("model", ["vectors", "ranker", "qa", "topics"])
def test_bench_has_a_request_for_each_task(text_server, model):
    with Client(text_server.url) as client:
        reply = workload(client, model, [], [])(1)
    assert reply.keys() & {"EMBEDDING", "SCORE", "RESULT"}


@pytest.mark.parametrize("awaited", [False, True])
def test_both_clients_split_lists_and_name_a_bad_item(text_server, embedder, reranker, awaited):
    def call(method, *arguments, **options):
        async def on_loop():
            async with AsyncClient(text_server.url) as client:
                return await getattr(client, method)(*arguments, **options)

        with Client(text_server.url) as client:
            return (
                asyncio.run(on_loop())
                if awaited
                else getattr(client, method)(*arguments, **options)
            )

    texts = [" ".join(WORDS[n % 40 : n % 40 + 1 + n % 7]) for n in range(300)]
    assert_close(call("embed", texts), embedder.encode(texts))
    assert_close(call("embed", "good"), embedder.encode("good"))
    documents = ["good", "bad", "film", "bad film"]
    expected = reranker.rank("good", documents, top_k=3)
    found = call("rerank", "good", iter(documents), top_n=3)
    assert [it.index for it in found] == [it["corpus_id"] for it in expected]
    assert [it.document for it in found] == [documents[it.index] for it in found]
    assert call("rerank", "good", []) == []
    [answer] = call("answer", "good", "bad film").answers
    assert answer.text == "bad film"[answer.start : answer.end]

    for arguments, options, message in [
        (("embed", ["good", 5]), {}, "text 1: TEXT: expected a str"),
        (("rerank", "good", "film"), {}, "documents: expected a list"),
        (("rerank", "good", ["film"]), {"model": "topics"}, "call it with classify"),
        (("classify", ("good", "film")), {"model": "qa"}, "call it with answer"),
        (("classify", "good"), {"model": "people", "candidate_labels": "a,b"}, "people does not"),
        (("answer", "good", "film"), {"model": "ranker"}, "call it with rerank"),
    ]:
        with pytest.raises(InvalidInput, match=message):
            call(*arguments, **options)
