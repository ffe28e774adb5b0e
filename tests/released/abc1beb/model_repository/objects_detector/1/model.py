from tritonpipe.stages.backend import triton_model
from tritonpipe.stages.detector import Detector

TritonPythonModel = triton_model(Detector)
