"""Runs an image classifier or embedder: cropped pictures in, one vector for each out."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module
from types import ModuleType

import numpy as np
import torch
from torch import Tensor

from tritonpipe.contract.settings import ImageEmbedderSettings, ImageNetwork, Pooling
from tritonpipe.contract.tensors import Array
from tritonpipe.errors import ModelError, TritonpipeError, gist
from tritonpipe.models.image_card import ImageCard
from tritonpipe.models.image_models import check_assumptions, features_output, scores_output
from tritonpipe.models.signature import Signature
from tritonpipe.networks.image_runner import ImageRunner
from tritonpipe.networks.loaders.exported import open_network
from tritonpipe.networks.network import VECTOR, Network
from tritonpipe.networks.outputs import Outputs
from tritonpipe.networks.pooling import pool
from tritonpipe.vision.framing import Picture, Size
from tritonpipe.vision.sample import sample_picture


class VectorRunner:
    def __init__(self, network: Network, card: ImageCard, settings: ImageNetwork) -> None:
        check_assumptions(card, settings)
        self._size = card.crop.size
        self._runner = ImageRunner(network, card, settings)
        self.runtime = network.runtime
        crop = card.crop.apply(sample_picture())
        self.sample = self([crop])[0]
        """The vector of the sample photo."""
        # A masked autoencoder, or a network exported while in training mode, answers at random.
        again = self([crop])[0]
        if np.linalg.norm(again - self.sample) > 0.01 * np.linalg.norm(self.sample):
            raise ModelError(
                "it gives the same picture another answer each time, as a network does that masks "
                "patches at random or was exported without model.eval()"
            )

    def __str__(self) -> str:
        return str(self._runner)

    def __call__(self, crops: Sequence[Array]) -> Array:
        """FP32 [N,D], from RGB crops of the network's input size."""
        # The passes come in order, since all pictures have one size.
        passes = self._runner.map(
            lambda forward_pass: forward_pass.numpy(VECTOR),
            [Picture(crop, self._size) for crop in crops],
        )
        vectors: Array = np.concatenate(list(passes))
        if not np.isfinite(vectors).all():
            raise ModelError(
                "the network gave NaN or infinity; try `precision: fp32`, and check its weights"
            )
        return vectors


def load_classifier(card: ImageCard, settings: ImageNetwork, device: torch.device) -> VectorRunner:
    """Its vectors are the network's own: logits, or else probabilities."""
    with _trying(card.crop.size):
        if card.signature:
            output = scores_output(card.signature, settings).name
            network = _exported(card, card.signature, output, None, settings, device)
        else:
            network = _loader(card).load_classifier(card, settings, device)
        return VectorRunner(network, card, settings)


def load_embedder(
    card: ImageCard, settings: ImageEmbedderSettings, device: torch.device
) -> VectorRunner:
    with _trying(card.crop.size):
        if card.signature:
            output = features_output(card.signature, settings).name
            network = _exported(card, card.signature, output, settings.pooling, settings, device)
        else:
            network = _loader(card).load_embedder(card, settings, device)
        return VectorRunner(network, card, settings)


def _loader(card: ImageCard) -> ModuleType:
    """Imported on demand, because each library takes seconds."""
    name = "timm_image" if card.by_timm else "hub_image"
    return import_module(f"tritonpipe.networks.loaders.{name}")


def _exported(
    card: ImageCard,
    signature: Signature,
    output: str,
    pooling: Pooling | None,
    settings: ImageNetwork,
    device: torch.device,
) -> Network:
    network = open_network(card.source, signature, card.crop.size, settings, device)

    def vector(outputs: Outputs) -> Outputs:
        features = outputs[output]
        channels_last = _channels_last(features, card.crop.size, signature.channels_last)
        return {VECTOR: pool(features, pooling, channels_last=channels_last)}

    def forward(pixels: Tensor) -> Outputs:
        return vector(network.forward(pixels))

    alone = network.single_threaded
    single_threaded = (lambda pixels: vector(alone(pixels))) if alone else None
    return replace(network, forward=forward, single_threaded=single_threaded)


def _channels_last(features: Tensor, size: Size, input_channels_last: bool) -> bool:
    """Whether a feature map is [B,H,W,D], as Swin's is even though its input is [B,3,H,W].

    H and W are the two axes that have the picture's proportions.
    """
    if features.ndim != 4:
        return False
    first, last = (
        abs(math.log(height * size.width / (width * size.height)))
        for height, width in (features.shape[2:], features.shape[1:3])
    )
    return input_channels_last if first == last else last < first


@contextmanager
def _trying(size: Size) -> Iterator[None]:
    """Explain the error of a network that can't take its first picture."""
    try:
        yield
    except TritonpipeError:
        raise
    except (AssertionError, AttributeError, KeyError, RuntimeError, TypeError, ValueError) as error:
        raise ModelError(f"it does not run on {size} pictures: {gist(error)}") from error
