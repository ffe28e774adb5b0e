from tritonpipe.stages.backend import triton_model
from tritonpipe.stages.tokenizer import Tokenizer

TritonPythonModel = triton_model(Tokenizer)
