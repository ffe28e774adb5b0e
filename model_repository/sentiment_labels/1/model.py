from tritonpipe.stages.backend import triton_model
from tritonpipe.stages.text_results import TextResults

TritonPythonModel = triton_model(TextResults)
