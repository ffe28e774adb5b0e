from tritonpipe.stages.backend import triton_model
from tritonpipe.stages.preprocess import Preprocess

TritonPythonModel = triton_model(Preprocess)
