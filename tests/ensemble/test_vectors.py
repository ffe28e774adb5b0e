"""Embeddings, reranking and their token streams through a real Triton, on tiny seeded models."""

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
from tests.support.kserve import Caller, column, refused
from tests.support.server import Server
from tests.support.tiny_texts import save_text_model
from tests.support.tiny_vectors import save_cross_encoder, save_embedding_model, write_json
from tritonpipe import Client
from tritonpipe.cli import eval as eval_command
from tritonpipe.cli import stream as stream_command

TEXTS = ["good", "bad film", "", "film good bad " * 20]
# An embedding window holds 14 tokens and a reranker's 28, and neighbours share a quarter.
WORDS = np.random.default_rng(0).choice(["good", "bad", "film"], 49).tolist()
TOKENS = [[2, 5, 7, 3, 6, 3], [2, 6, 3, 7, 3, 0]]
MASKS = [[1] * 6, [1] * 5 + [0]]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("vectors")
    save_embedding_model(folder / "vectors", dense=6)
    save_cross_encoder(folder / "relevance")
    save_text_model(folder / "qa", "QuestionAnswering")
    return folder


@pytest.fixture(scope="module")
def vector_server(folder):
    tasks = {"vectors": "text-embedding", "relevance": "rerank", "qa": "question-answering"}
    pipelines = {name: {"task": tasks[name], "model": name, "precision": "fp32"} for name in tasks}
    write_json(folder / "pipelines.yaml", {"pipelines": pipelines})
    with Server("--spec", folder / "pipelines.yaml") as running:
        yield running


@pytest.fixture
def triton(vector_server):
    with Caller(vector_server) as caller:
        yield caller


@pytest.fixture(scope="module")
def embedder(folder):
    return SentenceTransformer(str(folder / "vectors"), device="cpu")


@pytest.fixture(scope="module")
def reranker(folder):
    return CrossEncoder(str(folder / "relevance"), activation_fn=torch.nn.Sigmoid(), device="cpu")


@pytest.fixture
def run(vector_server, capsys):
    """A command in this process: what it printed, and its exit status."""

    def run(module, **arguments):
        capsys.readouterr()
        try:
            module.command(url=vector_server.url, **arguments)
        except typer.Exit as stop:
            return capsys.readouterr().out, stop.exit_code
        return capsys.readouterr().out, 0

    return run


def assert_close(found, expected):
    assert np.shape(found) == np.shape(expected)
    np.testing.assert_allclose(found, expected, rtol=0, atol=2e-5)


def test_embeddings_come_with_token_counts(triton, embedder):
    reply = triton.infer("vectors", {"TEXT": column(*TEXTS)}, prompt_name="query")
    assert_close(reply.as_numpy("EMBEDDING"), embedder.encode(TEXTS, prompt_name="query"))
    assert reply.as_numpy("TOKEN_COUNT").tolist() == [[4], [5], [3], [16]]
    assert reply.as_numpy("TRUNCATED").tolist() == [[False], [False], [False], [True]]
    alone = triton.infer("vectors", {"TEXT": column("good")}, ["EMBEDDING"], dimensions=2)
    expected = embedder.encode(["good"], truncate_dim=2, normalize_embeddings=True)
    assert_close(alone.as_numpy("EMBEDDING"), expected)


def test_a_long_text_gets_the_mean_of_its_windows(vector_server, embedder):
    with Client(vector_server.url) as client:
        short, long = client.embed_many(["bad", " ".join(WORDS[:25])], long_text="window")
    mean = embedder.encode([" ".join(WORDS[:14]), " ".join(WORDS[11:25])]).mean(axis=0)
    assert_close(long.embedding, mean / np.linalg.norm(mean))
    assert_close(short.embedding, embedder.encode("bad"))
    assert (long.token_count, long.truncated) == (27, False)


def test_scores_are_the_cross_encoders_and_an_empty_document_is_a_pair(triton, reranker):
    reply = triton.infer("relevance", {"TEXT": column(*["good"] * 4), "TEXT_PAIR": column(*TEXTS)})
    assert_close(reply.as_numpy("SCORE")[:, 0], reranker.predict([("good", t) for t in TEXTS]))
    assert reply.as_numpy("TRUNCATED")[:, 0].tolist() == [False, False, False, True]


def test_a_long_document_gets_the_score_of_its_best_window(vector_server, reranker):
    with Client(vector_server.url) as client:
        [found] = client.rerank("film", [" ".join(WORDS)], long_text="window")
    windows = [("film", " ".join(words)) for words in (WORDS[:28], WORDS[21:])]
    assert_close(found.score, reranker.predict(windows).max())
    assert not found.truncated


def test_bad_requests_are_refused_with_their_cause(triton):
    text = {"TEXT": column("good")}
    with refused("TEXT_PAIR"):
        triton.infer("relevance", text)
    with refused("TEXT_PAIR: expected none"):
        triton.infer("vectors", text | {"TEXT_PAIR": column("bad")})
    with refused("parameter dimensions: expected at most 6"):
        triton.infer("vectors", text, dimensions=7)
    with refused("at most 16 tokens"):
        triton.infer("vectors", {"TEXT": column(TEXTS[-1])}, truncate=False)


@pytest.mark.parametrize("model", ["vectors", "qa"])
def test_streams_have_the_shapes_of_ml_cpp(run, folder, embedder, tmp_path, model):
    def traced(ids, mask):
        """What eland's wrapper gives for one text."""
        inputs = {"input_ids": torch.tensor([ids]), "attention_mask": torch.tensor([mask])}
        if model == "vectors":
            return embedder(inputs)["sentence_embedding"].detach()
        network = transformers.AutoModelForQuestionAnswering.from_pretrained(folder / "qa")
        return torch.stack(network(**inputs, return_dict=False)).detach()

    expected = list(map(traced, TOKENS, MASKS))
    write_json(tmp_path / "in", {"request_id": "a", "tokens": TOKENS, "arg_1": MASKS})
    said, status = run(stream_command, source=tmp_path / "in", dialect="ml-cpp", model=model)
    opening, reply = json.loads(said)
    assert (status, opening["request_id"], "thread_settings" in opening) == (0, "ignore", True)
    assert_close(reply["result"]["inference"], np.array(torch.cat(expected).tolist(), ndmin=3))

    write_json(tmp_path / "in", {"token_ids": TOKENS[1], "attention_mask": MASKS[1]})
    reply = json.loads(run(stream_command, source=tmp_path / "in", model=model)[0])
    assert list(reply) == ["request_id", "predictions"]
    assert_close(reply["predictions"], expected[1].ravel())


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
    said, _ = run(eval_command, file=tmp_path / "qa.csv", model="relevance")
    precisions = [
        average_precision_score(labels[query], reranker.predict([(query, d) for d in documents]))
        for query in ("good", "bad")
    ]
    assert f"MAP of relevance {100 * np.mean(precisions):.1f}, on 2 queries" in said


def test_the_search_example_shows_the_best_paragraph(
    vector_server, reranker, tmp_path, monkeypatch, capsys
):
    (tmp_path / "a.txt").write_text("good\nfilm\n\nbad film\n")
    (tmp_path / "b.md").write_text("film")
    paragraphs = {"good film": "a.txt", "bad film": "a.txt", "film": "b.md"}
    best = max(paragraphs, key=lambda text: reranker.predict(("good", text)))
    arguments = [str(tmp_path), "good", "--top=1", "--url", vector_server.url]
    monkeypatch.setattr(sys, "argv", ["search.py", *arguments])
    runpy.run_path(ROOT / "examples" / "search" / "search.py")
    heading, text = capsys.readouterr().out.splitlines()
    assert (heading.endswith(paragraphs[best]), text.strip()) == (True, best)
