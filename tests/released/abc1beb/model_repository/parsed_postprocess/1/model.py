from tritonpipe.stages.backend import triton_model
from tritonpipe.stages.postprocess import Postprocess

TritonPythonModel = triton_model(Postprocess)
