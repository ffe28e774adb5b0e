"""Cropped pictures in; an embedding for each out."""

import numpy as np

from tritonpipe.contract.settings import ImageEmbedderSettings
from tritonpipe.contract.tensors import EMBEDDING, Array
from tritonpipe.stages.image_network import VectorStage
from tritonpipe.stages.stage import Context

_SHORTEST = 1e-12  # As in torch's `normalize`: a vector of zeros stays one.


class ImageEmbedder(VectorStage):
    output = EMBEDDING

    def __init__(self, context: Context) -> None:
        from tritonpipe.networks.image_vectors import load_embedder

        settings = ImageEmbedderSettings.from_parameters(context.parameters)
        super().__init__(context, settings, load_embedder)
        self._normalize = settings.normalize

    def finish(self, vectors: Array) -> Array:
        if not self._normalize:
            return vectors
        lengths = np.linalg.norm(vectors.astype(np.float64), axis=1, keepdims=True)
        unit: Array = (vectors / np.maximum(lengths, _SHORTEST)).astype(np.float32)
        return unit
