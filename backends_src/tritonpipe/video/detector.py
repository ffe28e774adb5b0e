"""Sends frames no larger than the network needs, with the answers that whole frames would get."""

from dataclasses import replace

import numpy as np

from tritonpipe.client.client import Client, DetectOptions
from tritonpipe.client.pipelines import DETECTOR, pixels_model
from tritonpipe.contract import tensors as t
from tritonpipe.contract.results import Detections
from tritonpipe.contract.source_size import SOURCE_SIZE
from tritonpipe.contract.tensors import Array
from tritonpipe.errors import TritonpipeError, Unavailable
from tritonpipe.vision.decode import shrink
from tritonpipe.vision.framing import Framing, Size


class FrameDetector:
    """Detects in frames of one size."""

    def __init__(
        self, client: Client, model: str | None, options: DetectOptions, size: Size
    ) -> None:
        model = model or client.pipeline(DETECTOR)
        self._client, self._model, self.size = client, model, size
        self._framing = _server_framing(client, model, size)
        self._parameters = {**options, SOURCE_SIZE: str(size) if self._framing else None}

    def __call__(self, pixels: Array) -> Detections:
        if self._framing:
            pixels = shrink(pixels, self._framing).pixels
        reply = self._client.infer(
            pixels_model(self._model),
            {t.PIXELS.name: pixels[None]},
            self._parameters,
            outputs=[t.DETECTIONS.name],
        )
        return Detections.from_json(reply[t.DETECTIONS.name][0, 0])


def _server_framing(client: Client, model: str, size: Size) -> Framing | None:
    """How the server would shrink a frame, or None if it does not say.

    It is shown one row and one column of such a frame, made of noise. Their lengths when they
    come back give the size, and their values give the filter.
    """
    noise = np.random.default_rng(0).integers(0, 256, (max(size), 3), np.uint8)
    strips = noise[None, : size.width], noise[: size.height, None]
    try:
        row, column = (_preprocessed(client, model, strip, size) for strip in strips)
    except Unavailable:
        raise
    except (TritonpipeError, LookupError, ValueError):  # A repository that is laid out otherwise.
        return None

    def error(framing: Framing) -> int:
        ours = (shrink(strip, framing).pixels.astype(int) for strip in strips)
        return sum(abs(a - b).sum() for a, b in zip(ours, (row, column), strict=True))

    sampled = Framing("stretch", Size(column.shape[0], row.shape[1]), antialias=False)
    return min(sampled, replace(sampled, antialias=True), key=error)


def _preprocessed(client: Client, model: str, pixels: Array, size: Size) -> Array:
    reply = client.infer(
        f"{model}_preprocess", {t.PIXELS.name: pixels[None]}, {SOURCE_SIZE: str(size)}
    )
    if Size(*reply[t.IMAGE_SIZE.name][0]) != size:
        raise ValueError(f"the stage ignores {SOURCE_SIZE}")
    return reply[t.PICTURE.name].reshape(*reply[t.PICTURE_SIZE.name][0], 3)
