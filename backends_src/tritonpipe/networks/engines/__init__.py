"""The libraries that can run a network: one file each, and the table of them."""

from tritonpipe.networks.engines.cuda_graphs import CudaGraphs
from tritonpipe.networks.engines.interface import Engine
from tritonpipe.networks.engines.litert import LiteRt
from tritonpipe.networks.engines.onednn import OneDnn
from tritonpipe.networks.engines.onednn_int8 import OneDnnInt8
from tritonpipe.networks.engines.onnx_runtime import OnnxRuntime
from tritonpipe.networks.engines.open_vino import OpenVino
from tritonpipe.networks.engines.plain_torch import PlainTorch

PLAIN_TORCH = PlainTorch()
ENGINES: tuple[Engine, ...] = (
    OnnxRuntime(),
    LiteRt(),
    OpenVino(),
    OneDnn(),
    OneDnnInt8(),
    CudaGraphs(),
    PLAIN_TORCH,
)
"""In order of preference: a network runs in the first engine that accepts it."""
