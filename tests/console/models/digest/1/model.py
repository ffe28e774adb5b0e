"""Answers with a hash of all that it was sent."""

import hashlib

import numpy as np
import triton_python_backend_utils as pb


class TritonPythonModel:
    def execute(self, requests):
        return [self.answer(request) for request in requests]

    def answer(self, request):
        sent = sorted((tensor.name(), tensor.as_numpy().tolist()) for tensor in request.inputs())
        digest = hashlib.sha256(repr(sent).encode()).hexdigest()
        return pb.InferenceResponse([pb.Tensor("digest", np.array([[digest]], dtype=object))])
