"""Encodes one inference request, as JSON or binary, sends it and decodes the reply."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field

from tritonclient import http

from tritonpipe.client.transport import Json
from tritonpipe.console.cancellation import Cancellation
from tritonpipe.console.fields import Kind
from tritonpipe.console.http import expect_kserve, post_inference
from tritonpipe.console.inputs import Input
from tritonpipe.console.model import ServedModel
from tritonpipe.console.target import Target
from tritonpipe.contract.tensors import Array
from tritonpipe.errors import InvalidInput

HALF_TYPES = ("FP16", "BF16")
"""The types that Triton refuses to put in JSON."""


@dataclass(frozen=True)
class Answer:
    outputs: dict[str, Array]
    seconds: float


@dataclass(frozen=True)
class InferenceCall:
    target: Target
    model: ServedModel
    inputs: tuple[Input, ...]
    parameters: Mapping[str, str] = field(default_factory=dict)
    binary: bool = True
    """Whether the server takes binary tensors."""

    def send(self, cancellation: Cancellation) -> Answer:
        body, json_length = self.body(binary_reply=self.binary)
        route = self.model.route
        reply = post_inference(self.target, route, body, json_length, cancellation).checked()
        with expect_kserve(self.target):
            json.loads(reply.body[: reply.json_length])  # tritonclient's own error is untyped.
            result = http.InferenceServerClient.parse_response_body(
                reply.body, header_length=reply.json_length
            )
            names = [output["name"] for output in result.get_response()["outputs"]]
            return Answer({name: result.as_numpy(name) for name in names}, reply.seconds)

    def document(self) -> Json:
        """The request as pure JSON, with no binary tensors."""
        inputs = [
            {
                "name": given.tensor.name,
                "datatype": given.tensor.datatype,
                "shape": list(given.array.shape),
                "data": given.array.ravel().tolist(),
            }
            for given in self.inputs
        ]
        return {"inputs": inputs} | ({"parameters": {**self.parameters}} if self.parameters else {})

    def body(self, binary_reply: bool) -> tuple[bytes, int | None]:
        """The bytes to send, and the length of their JSON if binary tensors follow it."""
        if not self.binary:
            if any(
                given.entry.kind is Kind.FILE and given.array.dtype == object
                for given in self.inputs
            ):
                raise InvalidInput("this server takes only JSON, so send the picture as base64")
            return json.dumps(self.document()).encode(), None
        inputs = []
        for given in self.inputs:
            name, shape = given.tensor.name, list(given.array.shape)
            inputs.append(http.InferInput(name, shape, given.tensor.datatype))
            inputs[-1].set_data_from_numpy(given.array)
        as_json = [http.InferRequestedOutput(o.name, binary_data=False) for o in self.model.outputs]
        body, json_length = http.InferenceServerClient.generate_request_body(
            inputs, None if binary_reply else as_json or None, parameters=dict(self.parameters)
        )
        return body, json_length
