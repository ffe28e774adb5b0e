"""One file for each kind of model source. Each has a `load` that returns a `Network`."""

from importlib import import_module
from pathlib import Path

import torch

from tritonpipe.contract.settings import DetectorNetwork
from tritonpipe.errors import blame
from tritonpipe.models.card import DetectorCard
from tritonpipe.networks.runner import Runner

# Imported on demand: transformers alone takes seconds.
_LOADERS = {
    "transformers": "hub_detector",
    "torchvision": "torchvision_ssd",
    "tflite": "tflite_ssd",
    "onnx": "exported",
    "pt2": "exported",
    "torchscript": "exported",
}


def load_runner(
    card: DetectorCard, settings: DetectorNetwork, root: Path, device: torch.device
) -> Runner:
    loader = import_module(f"{__name__}.{_LOADERS[card.source.kind]}")
    with blame(settings.model):
        return Runner(loader.load(card, settings, root, device), card, settings)
