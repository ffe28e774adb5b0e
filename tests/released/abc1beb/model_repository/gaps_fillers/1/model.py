from tritonpipe.stages.backend import triton_model
from tritonpipe.stages.fillers import Fillers

TritonPythonModel = triton_model(Fillers)
