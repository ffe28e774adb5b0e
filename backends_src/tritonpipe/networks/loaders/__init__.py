"""One file for each kind of model source, each with a `load` function."""

from importlib import import_module
from pathlib import Path

import torch

from tritonpipe.contract.settings import DetectorNetwork
from tritonpipe.errors import blame
from tritonpipe.models.card import DetectorCard
from tritonpipe.networks.image_runner import ImageRunner

# Imported on demand: transformers alone takes seconds.
_LOADERS = {
    "transformers": "hub_detector",
    "torchvision": "torchvision_ssd",
    "tflite-ssd": "tflite_ssd",
    "tflite": "exported",
    "onnx": "exported",
    "pt2": "exported",
    "torchscript": "exported",
}


def load_runner(
    card: DetectorCard, settings: DetectorNetwork, root: Path, device: torch.device
) -> ImageRunner:
    loader = import_module(f"{__name__}.{_LOADERS[card.source.kind]}")
    with blame(settings.model):
        return ImageRunner(loader.load(card, settings, root, device), card, settings)
