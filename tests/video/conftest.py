import pytest
import yaml

from tests.support.server import Server
from tritonpipe import Client, Detections


@pytest.fixture(scope="package")
def ssd_server(tmp_path_factory, ssd_file):
    labels = ssd_file.with_name("labels.txt")
    objects = {"task": "detection", "model": str(ssd_file), "labels": str(labels)}
    spec = tmp_path_factory.mktemp("video") / "pipelines.yaml"
    spec.write_text(yaml.safe_dump({"pipelines": {"objects": objects}}))
    with Server("--spec", spec) as running:
        yield running


@pytest.fixture
def client(ssd_server):
    with Client(f"grpc://{ssd_server.grpc}") as connected:
        yield connected


@pytest.fixture(scope="package")
def cars(data):
    return data / "video" / "car-detection.mp4"


@pytest.fixture
def blind(monkeypatch):
    """For tests of reading and writing alone: a client whose every frame is empty."""

    class Blind:
        def __init__(self, client, model, options, size):
            self.size = size

        def __call__(self, pixels):
            return Detections(self.size.width, self.size.height, ())

    monkeypatch.setattr("tritonpipe.video.pipeline.FrameDetector", Blind)
    with Client() as unconnected:
        yield unconnected
