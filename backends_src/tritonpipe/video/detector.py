"""Sends frames no larger than the network needs, with the answers that whole frames would get."""

import json
from collections.abc import Mapping, Sequence
from typing import Protocol

import numpy as np

from tritonpipe.contract import tensors as t
from tritonpipe.contract.results import Detections
from tritonpipe.contract.tensors import Array
from tritonpipe.errors import InvalidInput, TritonpipeError, Unavailable
from tritonpipe.tasks.detection import SOURCE_SIZE, pixels_model
from tritonpipe.tasks.task import DETECTOR, PipelineKind
from tritonpipe.vision.decode import shrink
from tritonpipe.vision.framing import Framing, Size


class InferenceClient(Protocol):
    """What video needs of `Client`. It can't import that, since `Client.video` imports video."""

    def pipeline(self, kind: PipelineKind, model: str | None = None) -> str: ...

    def infer(
        self,
        model: str,
        inputs: Mapping[str, Array],
        parameters: Mapping[str, object] | None = None,
        *,
        outputs: Sequence[str] = (),
    ) -> dict[str, Array]: ...


class FrameDetector:
    """Detects in frames of one size."""

    def __init__(
        self, client: InferenceClient, model: str | None, options: Mapping[str, object], size: Size
    ) -> None:
        model = model or client.pipeline(DETECTOR)
        self._client, self._model, self.size = client, model, size
        self._framing = _server_framing(client, model)
        self._options = options

    def __call__(self, pixels: Array) -> Detections:
        framing = self._framing
        try:
            return self._detect(pixels, framing)
        except InvalidInput:
            # An edit may have given the pipeline `crops`, which need whole frames.
            if framing is None or _server_framing(self._client, self._model):
                raise
        self._framing = None
        return self._detect(pixels, None)

    def _detect(self, pixels: Array, framing: Framing | None) -> Detections:
        if framing:
            pixels = shrink(pixels, framing).pixels
        reply = self._client.infer(
            pixels_model(self._model),
            {t.PIXELS.name: pixels[None]},
            {**self._options, SOURCE_SIZE: str(self.size) if framing else None},
            outputs=[t.DETECTIONS.name],
        )
        return Detections.from_json(reply[t.DETECTIONS.name][0, 0])


def _server_framing(client: InferenceClient, model: str) -> Framing | None:
    """How the server would shrink a frame, or None if it does not say."""
    one_pixel = {t.PIXELS.name: np.zeros((1, 1, 1, 3), np.uint8)}
    try:
        reply = client.infer(f"{model}_preprocess", one_pixel, outputs=[t.FRAMING.name])
    except Unavailable:
        raise
    except TritonpipeError:  # A cascade, or a repository that was edited or is of release 0.1.
        return None
    return Framing.from_fields(json.loads(reply[t.FRAMING.name][0, 0]))
