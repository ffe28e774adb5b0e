import shutil
from pathlib import Path

import pytest
import yaml

from tests.support import DETR, SST2
from tests.support.plain_server import PlainServer
from tests.support.server import Server, tritonpipe
from tritonpipe.console.snippets import FileStore


@pytest.fixture(scope="session")
def console_server(tmp_path_factory):
    """A small DETR and the sentiment model, beside two models that were not rendered."""
    folder = tmp_path_factory.mktemp("console")
    detection = {"task": "detection", "model": DETR, "input_size": 256, "score_threshold": 0.6}
    pipelines = {
        "objects": detection | {"fastdeploy": ["yolov5"], "fastdeploy_channels": "bgr"},
        "sentiment": {"task": "text-classification", "model": SST2},
    }
    spec, repository = folder / "pipelines.yaml", folder / "repository"
    spec.write_text(yaml.safe_dump({"version": 1, "pipelines": pipelines}))
    assert tritonpipe("render", "--spec", spec, "--out", repository).returncode == 0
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
