from tritonpipe.stages.backend import triton_model
from tritonpipe.stages.labels import Labels

TritonPythonModel = triton_model(Labels)
