import pytest
import yaml

from tests.support import ROOT
from tests.support.server import Server


@pytest.fixture(scope="package")
def text_server(tmp_path_factory):
    """The text example, in FP32."""
    spec = yaml.safe_load((ROOT / "examples" / "text" / "pipelines.yaml").read_text())
    for pipeline in spec["pipelines"].values():
        pipeline["precision"] = "fp32"
    path = tmp_path_factory.mktemp("text") / "pipelines.yaml"
    path.write_text(yaml.safe_dump(spec))
    with Server("--spec", path) as running:
        yield running
