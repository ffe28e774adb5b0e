from tritonpipe.stages.backend import triton_model
from tritonpipe.stages.parser import Parser

TritonPythonModel = triton_model(Parser)
