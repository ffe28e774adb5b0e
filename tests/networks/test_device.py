import logging
from unittest.mock import Mock

import onnxruntime
import pytest
import torch

from tritonpipe.contract.devices import DeviceRequest
from tritonpipe.errors import ConfigError
from tritonpipe.networks import runtime

THREADS = torch.get_num_threads()


def cpu_wheel(monkeypatch):
    monkeypatch.setattr(torch.version, "cuda", None)


def old_driver(monkeypatch):
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(torch.cuda, "set_device", Mock(side_effect=RuntimeError("driver too old")))


def cpu_onnx_runtime(monkeypatch):
    monkeypatch.setattr(runtime, "torch_cuda_problem", lambda gpu: None)
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CPUExecutionProvider"])


def provider_that_does_not_load(monkeypatch):
    cpu_onnx_runtime(monkeypatch)
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CUDAExecutionProvider"])
    session = Mock(get_providers=lambda: ["CPUExecutionProvider"])
    monkeypatch.setattr(onnxruntime, "InferenceSession", Mock(return_value=session))


@pytest.fixture(autouse=True)
def leave_the_allocator_alone(monkeypatch):
    monkeypatch.setattr(runtime, "keep_freed_memory", lambda: None)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (cpu_wheel, "built without CUDA"),
        (old_driver, "built for CUDA 13.0, can't use GPU 0 .*driver too old"),
        (cpu_onnx_runtime, "replace onnxruntime with onnxruntime-gpu"),
        (provider_that_does_not_load, "CUDAExecutionProvider did not load"),
    ],
)
def test_an_unusable_gpu_stops_cuda_and_warns_auto(monkeypatch, caplog, fault, cause):
    fault(monkeypatch)
    with pytest.raises(ConfigError, match=cause) as refusal:
        runtime.claim_device(DeviceRequest("cuda", 0), THREADS, "onnx")
    assert runtime.claim_device(DeviceRequest("auto", 0), THREADS, "onnx").type == "cpu"
    [record] = caplog.records
    assert record.levelno == logging.WARNING
    assert str(refusal.value).removeprefix("device is cuda, but ") in record.message


@pytest.mark.parametrize(
    ("kind", "gpu", "warns"), [("auto", True, True), ("auto", False, False), ("cpu", True, False)]
)
def test_auto_warns_of_a_gpu_that_triton_did_not_find(monkeypatch, caplog, kind, gpu, warns):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(runtime, "has_gpu", lambda: gpu)
    assert runtime.claim_device(DeviceRequest(kind), THREADS).type == "cpu"
    assert ("Triton found no GPU" in caplog.text) == warns
