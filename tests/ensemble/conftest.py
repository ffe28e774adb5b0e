from pathlib import Path

import pytest

from tests.support.kserve import Caller
from tests.support.server import Elsewhere, Server

SPEC = Path(__file__).with_name("pipelines.yaml")


@pytest.fixture(scope="session")
def server(pytestconfig):
    if url := pytestconfig.getoption("--url"):
        yield Elsewhere(
            url, pytestconfig.getoption("--grpc-port"), pytestconfig.getoption("--metrics-port")
        )
    else:
        with Server("--spec", SPEC) as running:
            yield running


@pytest.fixture
def triton(server):
    with Caller(server) as caller:
        yield caller


@pytest.fixture(params=["http", "grpc"])
def either(server, request):
    with Caller(server, request.param) as caller:
        yield caller
