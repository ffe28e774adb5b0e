"""ONNX, torch.export, TorchScript and `.tflite` files, made to take a batch of any size."""

from pathlib import Path

import torch
from torch import Tensor

from tritonpipe.contract.settings import Compute, DetectorNetwork
from tritonpipe.models.card import DetectorCard
from tritonpipe.models.signature import Signature, find_signature
from tritonpipe.models.sources import ModelSource
from tritonpipe.networks.network import Network
from tritonpipe.networks.outputs import Outputs
from tritonpipe.networks.runtime import Traits, choose_runtime


def load(
    card: DetectorCard, settings: DetectorNetwork, root: Path, device: torch.device
) -> Network:
    return open_network(card.source, find_signature(card.source, settings), settings, device)


def open_network(
    source: ModelSource, signature: Signature, settings: Compute, device: torch.device
) -> Network:
    runtime = choose_runtime(device, settings, Traits(file_format=source.kind))
    model = runtime.open(source)

    def forward(pixels: Tensor) -> Outputs:
        count = len(pixels)
        if spare := (signature.fixed_batch or count) - count:
            pixels = torch.cat([pixels, pixels.new_zeros(spare, *pixels.shape[1:])])
        with runtime.autocast():
            outputs = model(pixels, signature.channels_last)
        return {
            name: value.expand(count, *value.shape)
            if name in signature.unbatched
            else value[:count]
            for name, value in outputs.items()
        }

    max_batch = signature.fixed_batch or signature.max_batch
    return Network(forward, runtime, grey=signature.channels == 1, max_batch=max_batch)
