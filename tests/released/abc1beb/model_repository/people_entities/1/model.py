from tritonpipe.stages.backend import triton_model
from tritonpipe.stages.entities import Entities

TritonPythonModel = triton_model(Entities)
