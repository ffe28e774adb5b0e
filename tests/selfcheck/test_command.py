import json

import pytest
import torch

from tests.support.gpu import needs_gpu
from tests.support.server import tritonpipe
from tritonpipe.selfcheck.specimens import SPECIMENS


def passes(*options, only=()):
    chosen = [f"--only={','.join(only)}"] if only else []
    done = tritonpipe("selfcheck", "--json", *options, *chosen, timeout=1800)
    assert done.returncode == 0, done.stdout + done.stderr
    rows = [json.loads(line) for line in done.stdout.splitlines()]
    verdicts = {row["network"]: row["verdict"] for row in rows}
    assert verdicts == dict.fromkeys(only or SPECIMENS, "ok")
    assert all(row["throughput"] > 0 and row["plain_throughput"] > 0 for row in rows)
    return rows


@pytest.mark.server
@pytest.mark.parametrize(
    "only",
    [("distilbert",), pytest.param(("ssd-tflite", "detr"), marks=pytest.mark.slow)],
    ids="+".join,
)
def test_detectors_and_text_models_pass_at_a_small_size(monkeypatch, tmp_path, only):
    monkeypatch.setenv("TRITONPIPE_MODELS", str(tmp_path))  # As in the image.
    rows = passes("--device=cpu", "--small", only=only)
    assert all("on cpu" in row["runs_as"] for row in rows)


@pytest.mark.slow
@pytest.mark.server
def test_every_network_passes_at_full_size():
    assert passes("--device=cpu")[0]["weights"] == "real"


@pytest.mark.slow
@needs_gpu
@pytest.mark.server
def test_every_network_passes_on_a_gpu():
    rows = passes("--device=cuda")
    assert all("on cuda" in row["runs_as"] for row in rows if row["network"] != "yolo-onnx")


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine with no GPU")
def test_asking_for_a_gpu_that_is_not_there_fails_with_the_cause():
    done = tritonpipe("selfcheck", "--device=CUDA")
    assert done.returncode == 1
    assert "device is cuda, but torch" in done.stderr
