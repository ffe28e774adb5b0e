import shutil
from pathlib import Path

import pytest
import transformers
import yaml

from tests.support import DETR, SST2
from tests.support.plain_server import PlainServer
from tests.support.server import Server, tritonpipe
from tests.support.tiny_texts import (
    WORDS,
    save_answering_model,
    save_inference_model,
    save_text_model,
)
from tests.support.tiny_vectors import save_cross_encoder, save_embedding_model
from tritonpipe.console.snippets import FileStore


def tiny_text_pipelines(folder):
    """One for each task with a view of its own. The model of `gaps` has an unusual mask token."""
    gaps = save_text_model(folder / "gaps", "MaskedLM")
    vocabulary = {word.replace("[MASK]", "<gap>"): index for index, word in enumerate(WORDS)}
    transformers.BertTokenizer(vocab=vocabulary, mask_token="<gap>").save_pretrained(gaps)
    models = {
        "text-embedding": save_embedding_model(folder / "vectors"),
        "rerank": save_cross_encoder(folder / "relevance"),
        "question-answering": save_answering_model(folder / "qa"),
        "zero-shot-classification": save_inference_model(folder / "topics"),
        "fill-mask": gaps,
    }
    return {
        model.name: {"task": task, "model": str(model), "precision": "fp32"}
        for task, model in models.items()
    }


@pytest.fixture(scope="package")
def console_server(tmp_path_factory):
    """A small DETR and text pipelines, beside two models that were not rendered."""
    folder = tmp_path_factory.mktemp("console")
    detection = {"task": "detection", "model": DETR, "input_size": 256, "score_threshold": 0.6}
    pipelines = {
        "objects": detection | {"fastdeploy": ["yolov5"], "fastdeploy_channels": "bgr"},
        "sentiment": {"task": "text-classification", "model": SST2},
        "analyze": {"combine": ["objects", "sentiment"]},
        **tiny_text_pipelines(folder),
    }
    spec, repository = folder / "pipelines.yaml", folder / "repository"
    spec.write_text(yaml.safe_dump({"version": 1, "pipelines": pipelines}))
    rendered = tritonpipe("render", "--spec", spec, "--out", repository)
    assert rendered.returncode == 0, rendered.stderr
    shutil.copytree(Path(__file__).parent / "models", repository, dirs_exist_ok=True)
    shutil.copytree(repository / "mirror" / "1", repository / "mirror" / "2")
    with Server("--repo", repository) as running:
        yield running


@pytest.fixture
def plain():
    with PlainServer() as running:
        yield running


@pytest.fixture
def file_store(tmp_path):
    folder = tmp_path / "it's $HOME"  # A shell must take this as it is.
    folder.mkdir()
    return FileStore(folder)
