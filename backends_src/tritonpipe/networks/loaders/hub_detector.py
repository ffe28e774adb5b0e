"""Detectors from transformers."""

import inspect
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor

from tritonpipe.contract.settings import DetectorNetwork
from tritonpipe.models.card import DetectorCard
from tritonpipe.models.transformers_folder import IGNORE_PIXEL_MASK
from tritonpipe.networks import detr
from tritonpipe.networks.batch_norm import fold_batch_norms
from tritonpipe.networks.conversions import Recipe
from tritonpipe.networks.detr import Detr
from tritonpipe.networks.loaders.pretrained import load_config, load_pretrained
from tritonpipe.networks.network import Network, compile_network
from tritonpipe.networks.outputs import Outputs
from tritonpipe.networks.runtime import Runtime, Traits, choose_runtime

_DETR = Traits(("fp16", "bf16"), fusable=True)


def load(
    card: DetectorCard, settings: DetectorNetwork, root: Path, device: torch.device
) -> Network:
    folder = card.source.path
    # Our DETR pass hides all padding, but a model with a `pad_size` was trained to see its own.
    if Detr.can_run(load_config(folder, "detection")) and not card.framing.pad_size:
        return _load_detr(folder, settings, device)

    model = _load_model(folder)
    if model.config.model_type in ("rt_detr", "rt_detr_v2"):
        fold_batch_norms(model)
    runtime = choose_runtime(device, settings, Traits())
    runtime.place(model)

    def forward(pixels: Tensor, mask: Tensor | None = None) -> Outputs:
        masked = {} if mask is None else {"pixel_mask": mask.long()}
        with runtime.autocast():
            outputs = model(pixel_values=pixels, **masked)
        return {name: outputs[name] for name in card.outputs}

    takes_mask = bool(card.framing.pad_size) and model.config.model_type not in IGNORE_PIXEL_MASK
    return Network(forward, runtime, takes_mask=takes_mask)


def _load_detr(folder: Path, settings: DetectorNetwork, device: torch.device) -> Network:
    runtime = choose_runtime(device, settings, replace(_DETR, compilable=True))
    code = f"{inspect.getsource(detr)} {version('transformers')} {version('timm')}"
    if network := compile_network(Recipe(partial(_plain_detr, folder), folder, code), runtime):
        return network
    runtime = choose_runtime(device, settings, _DETR)
    return Network(Detr(_load_model(folder), runtime), runtime, takes_mask=True)


def _plain_detr(folder: Path) -> Detr:
    return Detr(_load_model(folder), Runtime(torch.device("cpu")))


def _load_model(folder: Path) -> Any:
    # transformers imports its networks, which takes seconds, only when a class is asked for.
    return load_pretrained(transformers.AutoModelForObjectDetection, folder, "detection")
