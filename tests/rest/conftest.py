import shutil
import warnings
from pathlib import Path

import httpx
import pytest
import torch
import transformers
import yaml

from tests.support.rest import KEY, rest_url
from tests.support.seeded import SIDE, SeededYolo
from tests.support.server import Server
from tests.support.tiny_vectors import save_cross_encoder, save_embedding_model

EXTRAS = {"RAW": "BYTES", "KINDS": {"type": "INT32", "dims": [-1]}, "NOTHING": "FP32"}
PIPELINES = {
    "objects": {
        "task": "detection",
        "model": "seeded.torchscript",
        "head": "yolov8",
        "input_size": SIDE,
        "labels": "names.txt",
        "score_threshold": 0.5,
        "iou_threshold": 0.3,
        "top_k": 300,
        "after": [{"function": "steps.py:extras", "outputs": EXTRAS}],
    },
    "vectors": {
        "task": "text-embedding",
        "model": "embedder",
        "before": "steps.py:gate",
        "max_items": 4,
        "max_queue": 4,
        "max_text_bytes": 1000,
        "max_request_bytes": 1500,
    },
    "relevance": {"task": "rerank", "model": "ranker", "max_items": 4, "max_windows": 8},
}


@pytest.fixture(scope="package")
def folder(tmp_path_factory):
    home = tmp_path_factory.mktemp("rest")
    with warnings.catch_warnings(action="ignore"):
        SeededYolo().save(home / "seeded.torchscript")
    save_embedding_model(home / "embedder")
    save_cross_encoder(home / "ranker")
    (home / "names.txt").write_text("ant\nbee\ncat\n")
    shutil.copy(Path(__file__).with_name("steps.py"), home)
    pipelines = {name: keys | {"precision": "fp32"} for name, keys in PIPELINES.items()}
    pipelines["both"] = {"combine": ["objects", "vectors"]}
    (home / "pipelines.yaml").write_text(yaml.safe_dump({"pipelines": pipelines}, sort_keys=False))
    return home


@pytest.fixture(scope="package")
def rest_server(folder):
    flags = ("--rest", "--rest-port=0", "--access-log", f"--api-key={KEY}")
    with Server("--spec", folder / "pipelines.yaml", *flags) as running:
        yield running


@pytest.fixture(scope="package")
def url(rest_server):
    return rest_url(rest_server)


@pytest.fixture(scope="package")
def api(url):
    with httpx.Client(base_url=url, headers={"x-api-key": KEY}, timeout=60) as client:
        yield client


@pytest.fixture(scope="package")
def vector_of(folder):
    """By transformers: the normalised mean of a text's hidden states."""
    tokenize = transformers.AutoTokenizer.from_pretrained(folder / "embedder")
    model = transformers.AutoModel.from_pretrained(folder / "embedder")

    @torch.no_grad()
    def embed(text):
        mean = model(**tokenize(text, return_tensors="pt")).last_hidden_state[0].mean(0)
        return pytest.approx((mean / mean.norm()).tolist(), abs=1e-4)

    return embed


@pytest.fixture(scope="package")
def score_of(folder):
    """By transformers: the sigmoid of a pair's logit."""
    tokenize = transformers.AutoTokenizer.from_pretrained(folder / "ranker")
    model = transformers.AutoModelForSequenceClassification.from_pretrained(folder / "ranker")
    return lambda *pair: model(**tokenize(*pair, return_tensors="pt")).logits.sigmoid().item()
