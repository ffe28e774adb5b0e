"""torchvision's SSD300 and SSDLite320, without their own pre- and post-processing."""

import pickle
from functools import partial
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torchvision import models
from torchvision.models.detection import ssdlite

from tritonpipe.contract.settings import DetectorNetwork
from tritonpipe.errors import ModelError, gist
from tritonpipe.models.card import DetectorCard
from tritonpipe.models.families import SSD300
from tritonpipe.models.torchvision_zoo import state_dict_file
from tritonpipe.networks.batch_norm import fold_batch_norms
from tritonpipe.networks.network import Network, convert_network
from tritonpipe.networks.outputs import Outputs
from tritonpipe.networks.runtime import Traits, choose_runtime

_CLASS_HEAD = "head.classification_head.module_list.0"


def load(
    card: DetectorCard, settings: DetectorNetwork, root: Path, device: torch.device
) -> Network:
    path = state_dict_file(card.source, settings.weights, root)
    state = _read_state_dict(path)
    try:
        model = _ssd300(state) if card.framing.size == SSD300.framing.size else _ssdlite320(state)
        model.load_state_dict(state)
    except (KeyError, RuntimeError) as error:
        detail = " ".join(str(error).split())[:200]
        raise ModelError(f"{path.name} holds the weights of another network: {detail}") from error
    fold_batch_norms(model.eval())
    runtime = choose_runtime(device, settings, Traits(("fp16",), convertible=True))
    runtime.place(model)

    def forward(pixels: Tensor) -> Outputs:
        with runtime.autocast():
            outputs: Outputs = model.head(list(model.backbone(pixels).values()))
        return outputs

    return convert_network(forward, card.framing.size, path, runtime)


def _read_state_dict(path: Path) -> dict[str, Tensor]:
    try:
        if path.suffix == ".safetensors":
            return load_file(path)
        state = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise ModelError(
            f"{path.name} is corrupt, or holds objects other than tensors, which are never "
            "unpickled; save model.state_dict() alone"
        ) from error
    except Exception as error:
        raise ModelError(f"{path.name} is not a state-dict file: {gist(error)}") from error
    if not isinstance(state, dict):
        raise ModelError(f"{path.name} is not a state-dict file")
    # Training scripts nest it in a checkpoint, and DistributedDataParallel prefixes its keys.
    state = next(
        (state[k] for k in ("model", "state_dict", "model_state_dict") if k in state), state
    )
    return {str(key).removeprefix("module."): value for key, value in state.items()}


def _ssd300(state: dict[str, Tensor]) -> Any:
    classes = len(state[f"{_CLASS_HEAD}.bias"]) // 4
    return models.detection.ssd300_vgg16(num_classes=classes, weights_backbone=None)


def _ssdlite320(state: dict[str, Tensor]) -> Any:
    classes = len(state[f"{_CLASS_HEAD}.1.bias"]) // 6
    model = ssdlite.ssdlite320_mobilenet_v3_large(num_classes=classes, weights_backbone=None)
    if state["backbone.extra.0.0.0.weight"].shape[1] == 960:
        # Trained from ImageNet weights, for which torchvision builds a wider backbone. Its own
        # builder would download those weights first.
        norm = partial(nn.BatchNorm2d, eps=0.001)
        model.backbone = ssdlite._mobilenet_extractor(
            models.mobilenet_v3_large(norm_layer=norm), 6, norm
        )
        model.head = ssdlite.SSDLiteHead([672, 960, 512, 256, 256, 128], [6] * 6, classes, norm)
    return model
