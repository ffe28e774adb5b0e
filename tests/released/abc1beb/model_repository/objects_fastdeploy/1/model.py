from tritonpipe.stages.backend import triton_model
from tritonpipe.stages.fastdeploy import Fastdeploy

TritonPythonModel = triton_model(Fastdeploy)
