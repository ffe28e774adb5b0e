"""What a server does when its GPU is missing or lost."""

import pytest
import torch

from tests.support import planted
from tests.support.gpu import needs_gpu
from tests.support.pictures import encoded
from tests.support.server import FREE_PORTS, Server, tritonpipe
from tritonpipe import Client, TritonpipeError

BOX = (20, 40, 120, 200)
PICTURE = encoded(planted.red_rectangle(240, 320, BOX))
SPEC = "pipelines: {red: {task: detection, head: yolov8, input_size: 320, model: %s}}"
STEPS = """
import torch

def fail():
    raise RuntimeError("CUDA error: device-side assert triggered")

def on_gpu(image):
    if len(image) == 1:  # An index out of range, after which every CUDA call fails.
        torch.zeros(1, device="cuda")[torch.tensor([5], device="cuda")].item()
    return image

def pretended(image):
    if len(image) == 1:
        torch.cuda.is_initialized, torch.cuda.synchronize = lambda: True, fail
        fail()
    return image
"""

pytestmark = pytest.mark.filterwarnings("ignore")


def spec(folder, model, more=""):
    network, example = planted.Planted(planted.yolov8), torch.zeros(1, 3, 320, 320)
    if model.endswith(".onnx"):
        planted.save_onnx(network, example, folder / model, ["output0"])
    else:
        torch.jit.trace(network, example).save(folder / model)
    (folder / "pipelines.yaml").write_text(SPEC % (model + more))
    return folder / "pipelines.yaml"


@pytest.mark.server
def test_cuda_with_no_gpu_stops_with_the_cause(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    done = tritonpipe("serve", *FREE_PORTS, "--spec", spec(tmp_path, "net.pt", ", device: cuda"))
    assert done.returncode == 1
    assert "device is cuda, but Triton found no GPU" in done.stderr
    assert "NVIDIA driver" in done.stderr


@needs_gpu
@pytest.mark.server
def test_onnx_never_claims_a_gpu_that_it_does_not_use(tmp_path):
    if "CUDAExecutionProvider" in pytest.importorskip("onnxruntime").get_available_providers():
        pytest.skip("needs an ONNX Runtime without CUDA")
    done = tritonpipe("serve", *FREE_PORTS, "--device=cuda", "--spec", spec(tmp_path, "net.onnx"))
    assert done.returncode == 1
    assert "onnxruntime-gpu" in done.stderr
    with Server("--spec", tmp_path / "pipelines.yaml") as server:
        assert "warning: running on the CPU" in server.output
        assert "fp32 on cpu" in server.output


@pytest.mark.parametrize("step", ["pretended", pytest.param("on_gpu", marks=needs_gpu)])
@pytest.mark.slow
@pytest.mark.server
def test_a_stage_that_has_lost_its_gpu_is_replaced(tmp_path, step):
    (tmp_path / "steps.py").write_text(STEPS)
    path = spec(tmp_path, "net.pt", f", before: 'steps.py:{step}'")
    with Server("--spec", path) as server, Client(server.url, retry_for=0) as client:
        with pytest.raises(TritonpipeError):
            client.detect(encoded(planted.red_rectangle(1, 9, (0, 0, 1, 1))), model="red")
        server.wait_for("its GPU is lost: CUDA error")
        server.wait_for("ready again")
        assert client.detect(PICTURE, model="red").detections[0].box == pytest.approx(BOX, abs=2)
