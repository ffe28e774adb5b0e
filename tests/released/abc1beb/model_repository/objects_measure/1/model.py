from tritonpipe.stages.backend import triton_model
from tritonpipe.stages.step import Step

TritonPythonModel = triton_model(Step)
