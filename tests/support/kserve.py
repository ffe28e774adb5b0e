"""Calls a server through NVIDIA's own client."""

import json
from contextlib import contextmanager

import numpy as np
import pytest
from tritonclient import grpc, http
from tritonclient.utils import InferenceServerException, np_to_triton_dtype


def column(*items):
    return np.array([[i.encode() if isinstance(i, str) else i] for i in items], dtype=object)


_CHANNEL = [
    ("grpc.max_send_message_length", grpc.MAX_GRPC_MESSAGE_SIZE),
    ("grpc.max_receive_message_length", grpc.MAX_GRPC_MESSAGE_SIZE),
    # Channels to one address share their backoff, and an earlier server may have had this port.
    ("grpc.use_local_subchannel_pool", 1),
]


class Caller:
    def __init__(self, server, protocol="grpc"):
        self.module = {"http": http, "grpc": grpc}[protocol]
        options = {"network_timeout": 300} if protocol == "http" else {"channel_args": _CHANNEL}
        self.client = self.module.InferenceServerClient(getattr(server, protocol), **options)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.client.close()

    def tensors(self, inputs):
        tensors = []
        for name, array in inputs.items():
            tensors.append(
                self.module.InferInput(name, array.shape, np_to_triton_dtype(array.dtype))
            )
            tensors[-1].set_data_from_numpy(array)
        return tensors

    def infer(self, model, inputs, outputs=(), request_id="", **parameters):
        wanted = [self.module.InferRequestedOutput(name) for name in outputs] or None
        return self.client.infer(
            model,
            self.tensors(inputs),
            outputs=wanted,
            request_id=request_id,
            parameters=parameters,
        )

    def detect(self, model, image, **parameters):
        result = self.infer(model, {"IMAGE": column(image)}, **parameters)
        return json.loads(result.as_numpy("DETECTIONS")[0, 0])

    def classify(self, model, text, **parameters):
        result = self.infer(model, {"TEXT": column(text)}, **parameters)
        return json.loads(result.as_numpy("RESULT")[0, 0])

    def counts(self, model):
        """The items that a model has answered, and the batches that they came in. gRPC only."""
        [stats] = self.client.get_inference_statistics(model).model_stats
        return np.array([stats.inference_count, stats.execution_count])


@contextmanager
def refused(match):
    with pytest.raises(InferenceServerException, match=match) as caught:
        yield
    assert caught.value.status() in ("400", "StatusCode.INVALID_ARGUMENT")


def assert_detections(found, expected, pixels, score=1e-4, spare=0):
    """`expected` rows are (score, class, box). Near ties may come in either order."""
    rest = list(found["detections"])
    assert len(rest) == len(expected) + spare
    for true_score, class_id, box in expected:
        alike = [
            item
            for item in rest
            if item["class_id"] == class_id
            and abs(item["score"] - true_score) <= score
            and np.abs(np.subtract(item["box"], box)).max() <= pixels
        ]
        assert alike, f"no match for {true_score, class_id, box} in {rest[:5]}"
        rest.remove(alike[0])


def rows(found):
    return [(item["score"], item["class_id"], item["box"]) for item in found["detections"]]


def torch_rows(result, size):
    """A torchvision or transformers result as rows, with its boxes clipped as the rule says."""
    boxes = result["boxes"].numpy().clip(0, (size[1], size[0]) * 2)
    listed = zip(result["scores"].tolist(), result["labels"].tolist(), boxes.tolist(), strict=True)
    return [row for row in listed if row[2][2] > row[2][0] and row[2][3] > row[2][1]]
