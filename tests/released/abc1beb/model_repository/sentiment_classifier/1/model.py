from tritonpipe.stages.backend import triton_model
from tritonpipe.stages.classifier import Classifier

TritonPythonModel = triton_model(Classifier)
