"""Echoes its words, or fails with them, and multiplies its numbers by ten times its version."""

import triton_python_backend_utils as pb


class TritonPythonModel:
    def initialize(self, args):
        self.factor = 10 * int(args["model_version"])

    def execute(self, requests):
        return [self.answer(request) for request in requests]

    def answer(self, request):
        words = pb.get_input_tensor_by_name(request, "words").as_numpy()
        numbers = pb.get_input_tensor_by_name(request, "numbers").as_numpy()
        if words[0].startswith(b"fail"):
            return pb.InferenceResponse(error=pb.TritonError(words[0].decode()))
        outputs = [pb.Tensor("echo", words), pb.Tensor("scaled", numbers * self.factor)]
        return pb.InferenceResponse(outputs)
