from tritonpipe.stages.backend import triton_model
from tritonpipe.stages.raw_network import RawNetwork

TritonPythonModel = triton_model(RawNetwork)
