"""Published embedders and a reranker through a real Triton, at the default precision."""

import csv
import json

import numpy as np
import pytest
import torch
from scipy.stats import spearmanr
from sentence_transformers import CrossEncoder, SentenceTransformer

from tests.support.server import Server, tritonpipe
from tests.support.tiny_vectors import write_json
from tritonpipe import Client

pytestmark = pytest.mark.slow

EMBEDDERS = {
    "minilm": "sentence-transformers/all-MiniLM-L6-v2",
    "e5": "intfloat/e5-small-v2",
    "mpnet": "sentence-transformers/all-mpnet-base-v2",
}
RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
ODD_TEXTS = ["", " ", "東京の人。", "Zoë\tMÜLLER 😀\n", "a [SEP] <pad> <mask> c", "?!" * 99]


@pytest.fixture(scope="module")
def real_server(tmp_path_factory, data):
    pipelines = {name: {"task": "text-embedding", "model": m} for name, m in EMBEDDERS.items()}
    pipelines["relevance"] = {"task": "rerank", "model": RERANKER}
    spec = tmp_path_factory.mktemp("real") / "pipelines.yaml"
    write_json(spec, {"pipelines": pipelines})
    with Server("--spec", spec) as running:
        yield running


def read_rows(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file))


def evaluate(server, model, file):
    done = tritonpipe("eval", "--file", file, "--model", model, "--json", "--url", server.url)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def cosines(first, second):
    lengths = np.linalg.norm(first, axis=1) * np.linalg.norm(second, axis=1)
    return (first * second).sum(axis=1) / lengths


@pytest.mark.parametrize(("model", "every"), [("minilm", 1), ("e5", 8), ("mpnet", 30)])
def test_every_embedding_is_that_of_sentence_transformers(real_server, data, model, every):
    rows = read_rows(data / "stsb" / "dev.csv")[::every]
    texts = [text for row in rows for text in row[:2]]
    texts += [*ODD_TEXTS, " ".join(texts[:100])]
    with Client(real_server.url) as client:
        found = client.embed(texts, model=model)
    expected = SentenceTransformer(EMBEDDERS[model], device="cpu").encode(texts)
    assert cosines(found, expected).min() >= 0.999
    assert np.linalg.norm(found, axis=1) == pytest.approx(1, abs=1e-5)
    ours, theirs = (
        spearmanr(cosines(v[::2][: len(rows)], v[1::2][: len(rows)]), [float(r[2]) for r in rows])
        for v in (found, expected)
    )
    assert ours.statistic == pytest.approx(theirs.statistic, abs=0.003)


def test_minilm_has_its_published_correlation_on_stsb(real_server, data):
    scores = evaluate(real_server, "minilm", data / "stsb" / "dev.csv")
    assert (scores["total"], scores["spearman"]) == (1500, pytest.approx(0.867, abs=0.003))


def test_the_reranker_has_the_cross_encoders_scores_and_map(real_server, data):
    path = data / "trecqa" / "dev.csv"
    assert evaluate(real_server, "relevance", path)["map"] == pytest.approx(0.881, abs=0.005)
    pairs = [(query, document) for query, _, document in read_rows(path)[1::12]]
    pairs += [(pairs[0][0], text) for text in (*ODD_TEXTS, " ".join(d for _, d in pairs))]
    with Client(real_server.url) as client:
        found = [result.score for result in client.run("relevance", pairs)]
    expected = CrossEncoder(RERANKER, device="cpu").predict(pairs, activation_fn=torch.nn.Sigmoid())
    assert found == pytest.approx(expected, abs=0.03)  # In BF16, which `auto` takes on some CPUs.
