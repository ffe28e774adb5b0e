import pytest
import yaml

from tests.support import DETR, ROOT
from tests.support.kserve import Caller
from tests.support.server import Server


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """The default spec in FP32, and `quick`: a DETR with few pixels and low limits."""
    spec = yaml.safe_load((ROOT / "pipelines.yaml").read_text())
    for name in ("objects", "sentiment"):
        spec["pipelines"][name]["precision"] = "fp32"
    spec["pipelines"]["quick"] = {
        "task": "detection",
        "model": DETR,
        "input_size": 256,
        "max_request_pixels": 3_000_000,
        "max_request_bytes": 4_000_000,
        "max_queue": 32,
        "class_thresholds": {"spoon": 1},
    }
    path = tmp_path_factory.mktemp("default") / "pipelines.yaml"
    path.write_text(yaml.safe_dump(spec))
    with Server("--spec", path) as running:
        yield running


@pytest.fixture
def triton(server):
    with Caller(server) as caller:
        yield caller


@pytest.fixture(params=["http", "grpc"])
def either(server, request):
    with Caller(server, request.param) as caller:
        yield caller
