import pytest

from tests.support.server import Server
from tests.support.tiny_images import save_dinov2, save_resnet

SPEC = """
pipelines:
  kinds: {task: image-classification, model: resnet, precision: fp32}
  features:
    task: image-embedding
    model: dinov2
    precision: fp32
    after: {function: "steps.py:length", outputs: {LENGTH: FP32}}
  both: {combine: [kinds, features]}
"""
STEPS = """
def length(embedding):
    return float(embedding @ embedding) ** 0.5
"""


@pytest.fixture(scope="package")
def image_project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("images")
    save_resnet(folder / "resnet")
    save_dinov2(folder / "dinov2")
    (folder / "steps.py").write_text(STEPS)
    (folder / "pipelines.yaml").write_text(SPEC)
    return folder


@pytest.fixture(scope="package")
def image_server(image_project):
    with Server("--spec", image_project / "pipelines.yaml") as running:
        yield running
