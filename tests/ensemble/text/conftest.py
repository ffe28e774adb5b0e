import pytest
import torch
import yaml

from tests.support import ROOT
from tests.support.kserve import Caller
from tests.support.server import Server
from tests.support.tiny_texts import save_inference_model
from tests.support.tiny_vectors import save_cross_encoder, save_embedding_model

TINY = {"vectors": "text-embedding", "ranker": "rerank", "topics": "zero-shot-classification"}


@pytest.fixture(scope="package", autouse=True)
def one_thread():
    """For the references. On busy cores, torch's threads mostly wait for each other."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture(scope="package")
def folder(tmp_path_factory):
    """The tiny models, each under its pipeline's name."""
    folder = tmp_path_factory.mktemp("text")
    save_embedding_model(folder / "vectors", dense=6)
    save_cross_encoder(folder / "ranker")
    save_inference_model(folder / "topics")
    return folder


@pytest.fixture(scope="package")
def text_server(folder):
    """The text example and the tiny models, in FP32."""
    spec = yaml.safe_load((ROOT / "examples" / "text" / "pipelines.yaml").read_text())
    spec["pipelines"] |= {name: {"task": task, "model": name} for name, task in TINY.items()}
    spec["pipelines"]["gaps"]["max_logits"] = 2**20
    for pipeline in spec["pipelines"].values():
        pipeline["precision"] = "fp32"
    (folder / "pipelines.yaml").write_text(yaml.safe_dump(spec))
    with Server("--spec", folder / "pipelines.yaml") as running:
        yield running


@pytest.fixture
def triton(text_server):
    with Caller(text_server) as caller:
        yield caller
