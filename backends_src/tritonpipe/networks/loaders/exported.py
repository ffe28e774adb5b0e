"""ONNX, torch.export, TorchScript and `.tflite` files, made to take a batch of any size."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

from tritonpipe.contract.settings import MIB, Compute, DetectorNetwork
from tritonpipe.models.card import DetectorCard
from tritonpipe.models.signature import Signature, find_signature
from tritonpipe.models.sources import ModelSource
from tritonpipe.networks.exported_models import ExportedModel
from tritonpipe.networks.network import Network
from tritonpipe.networks.outputs import Outputs
from tritonpipe.networks.process import set_torch_threads
from tritonpipe.networks.runtime import Runtime, Traits, choose_runtime
from tritonpipe.vision.framing import Size

# For a thread a picture, the weights are held twice, and several pictures' feature maps at once.
_SMALL_FILE_BYTES, _SMALL_INPUT_PIXELS = 128 * MIB, 2**19


def load(
    card: DetectorCard, settings: DetectorNetwork, root: Path, device: torch.device
) -> Network:
    signature = find_signature(card.source, settings)
    return open_network(card.source, signature, card.framing.fixed_canvas, settings, device)


def open_network(
    source: ModelSource,
    signature: Signature,
    input_size: Size | None,
    settings: Compute,
    device: torch.device,
) -> Network:
    """`input_size` is None if it varies from picture to picture."""
    runtime = choose_runtime(device, settings, Traits(file_format=source.kind))
    model = runtime.open(source)
    forward = partial(_forward, model, signature, runtime)
    max_batch = signature.fixed_batch or signature.max_batch
    network = Network(forward, runtime, grey=signature.channels == 1, max_batch=max_batch)
    shares_out = model.thread_safe and not runtime.cuda and runtime.threads > 1
    if shares_out and signature.fixed_batch in (None, 1) and _is_small(source.path, input_size):
        set_torch_threads(1)  # What is left to torch is too small to share out.
        alone = replace(runtime, threads=1).open(source)
        return replace(network, single_threaded=partial(_forward, alone, signature, runtime))
    return network


def _forward(
    model: ExportedModel, signature: Signature, runtime: Runtime, pixels: Tensor
) -> Outputs:
    count = len(pixels)
    if spare := (signature.fixed_batch or count) - count:
        pixels = torch.cat([pixels, pixels.new_zeros(spare, *pixels.shape[1:])])
    with runtime.autocast():
        outputs = model(pixels, signature.channels_last)
    return {
        name: value.expand(count, *value.shape) if name in signature.unbatched else value[:count]
        for name, value in outputs.items()
    }


def _is_small(path: Path, input_size: Size | None) -> bool:
    # A large model keeps its weights beside it, as in model.onnx_data.
    files = (file for file in path.parent.iterdir() if file.name.startswith(path.name))
    small_input = input_size is not None and input_size.area <= _SMALL_INPUT_PIXELS
    return small_input and sum(file.stat().st_size for file in files) <= _SMALL_FILE_BYTES
