"""Chooses the device, the precision and the engine that a network runs with."""

import logging
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import torch
from torch import nn

from tritonpipe.contract.devices import DeviceRequest
from tritonpipe.contract.metrics import NetworkLabels
from tritonpipe.contract.settings import Compute, ModelSettings, Precision
from tritonpipe.errors import ConfigError, ModelError, TritonpipeError, gist
from tritonpipe.machine import driver_status, has_gpu
from tritonpipe.models.revisions import weights_revision
from tritonpipe.models.sources import Kind, ModelSource
from tritonpipe.networks.cpu_features import has_fast_int8, has_native_bf16
from tritonpipe.networks.engines import ENGINES, PLAIN_TORCH
from tritonpipe.networks.engines.interface import Engine
from tritonpipe.networks.exported_models import ExportedModel
from tritonpipe.networks.process import keep_freed_memory, set_torch_threads

_DTYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Traits:
    """What a loader knows about its network that bears on the precision and the engine."""

    safe_precisions: tuple[Precision, ...] = ()
    """The lower precisions that keep the network's accuracy."""
    fusable: bool = False
    """Whether the pass only calls its layers, so that an engine may replace them."""
    convertible: bool = False
    """Whether the pass has one input size and can be traced, so that an engine may take it over."""
    compilable: bool = False
    """Whether one trace of the pass holds for a picture of any size, and needs no mask on a CPU."""
    quantisable: bool = False
    """Whether the pass is known to bear int8 linear layers, and has sample inputs for them."""
    file_format: Kind | None = None
    """The kind of exported file, if the network is one for an engine to open."""


@dataclass(frozen=True)
class Runtime:
    """Where a network runs, in what precision, and in which engine."""

    device: torch.device
    dtype: torch.dtype = torch.float32
    engine: Engine = PLAIN_TORCH
    threads: int = field(default_factory=torch.get_num_threads)
    tf32: bool = False
    """Whether a GPU may round the factors of FP32 products to TF32, for its tensor cores."""
    int8: bool = False
    """Whether the engine multiplies in int8. All else is then in FP32."""

    @property
    def cuda(self) -> bool:
        return self.device.type == "cuda"

    @contextmanager
    def autocast(self) -> Iterator[None]:
        """Run matrix products and convolutions in `dtype`. Sums and norms stay in FP32."""
        lowered = self.dtype != torch.float32
        dtype = self.dtype if lowered else None
        if self.tf32:
            _allow_tf32(True)
        try:
            # The cast cache does not survive CUDA graph capture; `place` makes it needless.
            with torch.autocast(self.device.type, dtype, enabled=lowered, cache_enabled=False):
                yield
        finally:
            if self.tf32:  # The box arithmetic that follows needs every digit.
                _allow_tf32(False)

    def place(self, module: nn.Module) -> None:
        """Move a module to the device, cast the weights that `autocast` uses, and fuse layers."""
        module.eval().requires_grad_(False).to(self.device)
        for layer in module.modules():
            if isinstance(layer, nn.Conv2d | nn.Linear):
                # New parameters, because an embedding may share the old ones.
                for name, weight in list(layer.named_parameters(recurse=False)):
                    layout = torch.channels_last if weight.ndim == 4 else torch.preserve_format
                    ready = weight.to(self.dtype, memory_format=layout)
                    setattr(layer, name, nn.Parameter(ready, requires_grad=False))
        self.engine.fuse(module, self)

    def open(self, source: ModelSource) -> ExportedModel:
        """Load an exported file in the engine."""
        try:
            with warnings.catch_warnings(action="ignore"):
                return self.engine.open(source, self)
        except TritonpipeError:
            raise
        except Exception as error:
            raise ModelError(f"not a readable {source.kind} file: {gist(error)}") from error

    @property
    def precision(self) -> str:
        name = next(name for name, dtype in _DTYPES.items() if dtype == self.dtype)
        return "int8" if self.int8 else "tf32" if self.tf32 else name

    def labels(self, settings: ModelSettings, root: Path) -> NetworkLabels:
        """What the log and the metrics say of the model of `settings`, when it runs like this."""
        revision = weights_revision(settings, root)
        return NetworkLabels(
            settings.model, revision, str(self.device), self.engine.name, self.precision
        )

    def __str__(self) -> str:
        threads = "" if self.cuda else f" with {self.threads} threads"
        return f"{self.precision} on {self.device}, {self.engine.name}{threads}"


def claim_device(request: DeviceRequest, threads: int, kind: Kind | None = None) -> torch.device:
    """Choose the device for a model of that kind, and set this process up to run it there."""
    set_torch_threads(threads)
    problem = None
    if request.gpu is not None:
        problem = torch_cuda_problem(request.gpu) or _engine_cuda_problem(request.gpu, kind)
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


def choose_runtime(device: torch.device, settings: Compute, traits: Traits) -> Runtime:
    """With no safe lower precision, `auto` on a GPU takes TF32, which has the range of FP32."""
    precision = settings.precision
    if precision == "int8":
        return _int8_runtime(device, settings, traits)
    if precision == "auto":
        native = "fp16" if device.type == "cuda" else "bf16" if has_native_bf16() else "fp32"
        precision = next((lower for lower in traits.safe_precisions if lower == native), "fp32")
    if device.type == "cuda":
        _allow_tf32(False)  # cuDNN's default is to allow it.
    tf32 = device.type == "cuda" and settings.precision == "auto" and precision == "fp32"
    runtime = Runtime(device, _DTYPES[precision], tf32=tf32)

    able = [engine for engine in ENGINES if traits.file_format in (None, *engine.formats)]
    # The engine that the settings ask for goes first. It may be unable to open the file.
    able.sort(key=lambda engine: engine.name != settings.engine)
    return replace(runtime, engine=next(each for each in able if each.accepts(traits, runtime)))


def _int8_runtime(device: torch.device, settings: Compute, traits: Traits) -> Runtime:
    if device.type != "cpu":
        raise ConfigError("precision int8 is for a CPU; set `device: cpu`, or leave precision out")
    if settings.engine == "torch":
        raise ConfigError("plain torch has no int8; leave out `engine` or `precision`")
    runtime = Runtime(device, int8=True)
    engine = next((each for each in ENGINES if each.accepts_int8(traits, runtime)), None)
    if engine is None:
        raise ModelError(
            "it can't run in int8; leave precision out. On x86, int8 is for BERT, DistilBERT, "
            "RoBERTa and XLM-RoBERTa, and for CamemBERT and MPNet embedders. On any CPU, it is "
            "for ONNX and .tflite files that are quantised already"
        )
    if not has_fast_int8():
        log.warning(
            "warning: this CPU has no fast int8 (VNNI, AMX or dot product), so int8 runs "
            "on slower instructions"
        )
    return replace(runtime, engine=engine)


def _allow_tf32(allowed: bool) -> None:
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = allowed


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


def _engine_cuda_problem(gpu: int, kind: Kind | None) -> str | None:
    """Why no engine can run that kind of file on the GPU, if it is a kind that engines open."""
    problems = [engine.gpu_problem(gpu) for engine in ENGINES if kind in engine.formats]
    return problems[0] if problems and all(problems) else None


def sticky_cuda_error() -> str | None:
    """The error that has made CUDA unusable for the rest of this process, if there is one."""
    try:
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
    except RuntimeError as error:
        return gist(error)
    return None
