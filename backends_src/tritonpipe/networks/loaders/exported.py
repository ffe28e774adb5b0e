"""ONNX, torch.export and TorchScript files, made to take a batch of any size."""

from pathlib import Path

import torch
from torch import Tensor

from tritonpipe.contract.settings import DetectorNetwork
from tritonpipe.models.card import DetectorCard
from tritonpipe.models.signature import find_signature
from tritonpipe.networks.network import Network
from tritonpipe.networks.outputs import Outputs
from tritonpipe.networks.runtime import Traits, choose_runtime


def load(
    card: DetectorCard, settings: DetectorNetwork, root: Path, device: torch.device
) -> Network:
    signature = find_signature(card.source, settings)
    runtime = choose_runtime(device, settings, Traits(file_format=card.source.kind))
    model = runtime.open(card.source)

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
