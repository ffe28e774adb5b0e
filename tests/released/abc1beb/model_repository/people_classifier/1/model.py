from tritonpipe.stages.backend import triton_model
from tritonpipe.stages.token_classifier import TokenClassifier

TritonPythonModel = triton_model(TokenClassifier)
