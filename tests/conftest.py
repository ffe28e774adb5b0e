import os
from pathlib import Path

import pytest
from hypothesis import settings

from tests.support import ROOT
from tests.support.server import Server

pytest_plugins = ["tests.support.tiers", "tests.support.timeouts"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
os.environ.pop("TRITONPIPE_API_KEY", None)  # A developer's own would guard the tests' servers.


def pytest_addoption(parser):
    group = parser.getgroup("tritonpipe", "the server for tests/ensemble; by default the embedded")
    group.addoption("--docker", action="store_true", help="the container")
    group.addoption("--url", help="http://HOST:PORT, serving tests/ensemble/pipelines.yaml")
    group.addoption("--grpc-port", type=int, help="with --url; by default the next port")
    group.addoption("--metrics-port", type=int, help="with --url; by default the one after that")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share a server go to one worker, so that it starts once."""
    for item in items:
        shares = "server" in item.fixturenames or item.path.parent.name != "ensemble"
        by_folder = shares and (item.path.parent / "conftest.py").exists()
        place = item.path.parent if by_folder else item.path
        item.add_marker(pytest.mark.xdist_group(str(place.relative_to(ROOT))))


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """A hook, because it must come before fixtures of every scope."""
    chosen = item.config.getoption
    target = "url" if chosen("--url") else "docker" if chosen("--docker") else "embedded"
    Server.target = target if item.path.is_relative_to(ROOT / "tests" / "ensemble") else "embedded"


@pytest.fixture(scope="session")
def data():
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the test data in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def photos(data):
    return sorted((data / "coco" / "images").glob("*.jpg"))


@pytest.fixture(scope="session")
def sst2(data):
    """Sentences, each with 1 for positive or 0 for negative."""
    rows = [line.split("\t") for line in (data / "sst2" / "dev.tsv").read_text().splitlines()[1:]]
    return [(sentence, int(label)) for sentence, label in rows]


@pytest.fixture(scope="session")
def ssd_file(data):
    return data / "ssd" / "ssd_mobilenet_v1.tflite"
