"""Chooses the device that a network runs on, and explains why a GPU can't be used."""

import logging
import os

import torch

from tritonpipe.contract.devices import DeviceRequest
from tritonpipe.errors import ConfigError, gist, needs_extra
from tritonpipe.machine import driver_status, has_gpu
from tritonpipe.networks.heap import keep_freed_memory

log = logging.getLogger(__name__)


def claim_device(request: DeviceRequest, threads: int, *, onnx: bool = False) -> torch.device:
    """Set this process up to run one network. `onnx` says that ONNX Runtime will run it."""
    torch.set_num_threads(threads)
    problem = None
    if request.gpu is not None:
        problem = torch_cuda_problem(request.gpu) or (onnx and onnx_cuda_problem(request.gpu))
        if not problem:
            return torch.device("cuda", request.gpu)
    elif request.kind != "cpu" and has_gpu() and os.environ.get("CUDA_VISIBLE_DEVICES") != "":
        problem = f"Triton found no GPU; {driver_status()}"

    if request.kind == "cuda":
        raise ConfigError(f"device is cuda, but {problem}")
    if problem:
        log.warning("warning: running on the CPU, although there is a GPU: %s", problem)
    keep_freed_memory()
    return torch.device("cpu")


def torch_cuda_problem(gpu: int) -> str | None:
    """Why torch can't compute on that GPU. If it can, the GPU becomes the current one."""
    if torch.version.cuda is None:
        return f"torch {torch.__version__} is built without CUDA; install a CUDA wheel of torch"
    try:
        torch.cuda.set_device(gpu)
        # Only running a kernel shows whether the wheel has code for this kind of GPU.
        torch.ones(1, device=torch.device("cuda", gpu)).add(1).item()
    except (RuntimeError, AssertionError, torch.cuda.DeferredCudaCallError) as error:
        return (
            f"torch {torch.__version__}, built for CUDA {torch.version.cuda}, can't use GPU {gpu} "
            f"({driver_status()}): {gist(error)}"
        )
    return None


def onnx_cuda_problem(gpu: int) -> str | None:
    """Why ONNX Runtime can't compute on that GPU. Left alone, it would quietly use the CPU."""
    with needs_extra("onnx"):
        import onnxruntime
        from onnxruntime.datasets import get_example

    provider = "CUDAExecutionProvider"
    if provider not in onnxruntime.get_available_providers():
        return f"ONNX Runtime has no {provider}; replace onnxruntime with onnxruntime-gpu"
    providers = [(provider, {"device_id": gpu})]
    session = onnxruntime.InferenceSession(get_example("sigmoid.onnx"), providers=providers)
    if provider not in session.get_providers():
        return (
            f"ONNX Runtime's {provider} did not load; install the onnxruntime-gpu that is built "
            f"for torch's CUDA {torch.version.cuda}"
        )
    return None


def sticky_cuda_error() -> str | None:
    """The error that has made CUDA unusable for the rest of this process, if there is one."""
    try:
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
    except RuntimeError as error:
        return gist(error)
    return None
