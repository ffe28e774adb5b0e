"""ONNX, torch.export and TorchScript files, made to take a batch of any size."""

from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor

from tritonpipe.contract.settings import DetectorNetwork
from tritonpipe.errors import ModelError
from tritonpipe.models.card import DetectorCard
from tritonpipe.models.signature import find_signature
from tritonpipe.networks.engines.cuda_graphs import Outputs, recorder_for
from tritonpipe.networks.exported_models import open_program
from tritonpipe.networks.network import Network
from tritonpipe.networks.runtime import choose_runtime


def load(
    card: DetectorCard, settings: DetectorNetwork, root: Path, device: torch.device
) -> Network:
    if card.source.kind == "onnx" and settings.precision not in ("auto", "fp32"):
        raise ModelError("an ONNX file runs in the precision of its export; leave precision out")
    signature = find_signature(card.source, settings)
    runtime = choose_runtime(device, settings)
    program = open_program(card.source, device, tf32=runtime.tf32)
    record = None
    if card.source.kind == "onnx":
        runtime = replace(runtime, engine="ONNX Runtime")
    else:
        record = recorder_for(device)
    bgr = (settings.channels or card.family.channels) == "bgr"

    def forward(pixels: Tensor) -> Outputs:
        count = len(pixels)
        if signature.channels == 1:
            pixels = _grey(pixels.flip(1) if bgr else pixels)
        if spare := (signature.fixed_batch or count) - count:
            pixels = torch.cat([pixels, pixels.new_zeros(spare, *pixels.shape[1:])])
        with runtime.autocast():
            outputs = program(pixels, signature.channels_last)
        return {
            name: value.expand(count, *value.shape)
            if name in signature.unbatched
            else value[:count]
            for name, value in outputs.items()
        }

    return Network(forward, runtime, record, max_batch=signature.fixed_batch or signature.max_batch)


def _grey(rgb: Tensor) -> Tensor:
    """[B,3,H,W] to [B,1,H,W], with the weights of BT.601, as OpenCV and Pillow do it."""
    red, green, blue = rgb[:, 0:1], rgb[:, 1:2], rgb[:, 2:3]
    return 0.299 * red + 0.587 * green + 0.114 * blue
