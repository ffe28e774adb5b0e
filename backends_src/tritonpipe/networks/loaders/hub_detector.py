"""Detectors from transformers."""

from pathlib import Path

import torch
from torch import Tensor
from transformers import AutoModelForObjectDetection

from tritonpipe.contract.settings import DetectorNetwork
from tritonpipe.models.card import DetectorCard
from tritonpipe.models.transformers_folder import IGNORE_PIXEL_MASK
from tritonpipe.networks.batch_norm import fold_batch_norms
from tritonpipe.networks.detr import Detr
from tritonpipe.networks.loaders.pretrained import load_pretrained
from tritonpipe.networks.network import Network
from tritonpipe.networks.outputs import Outputs
from tritonpipe.networks.runtime import Traits, choose_runtime


def load(
    card: DetectorCard, settings: DetectorNetwork, root: Path, device: torch.device
) -> Network:
    model = load_pretrained(AutoModelForObjectDetection, card.source.path, "detection")
    # Our DETR pass hides all padding, but a model with a `pad_size` was trained to see its own.
    if Detr.can_run(model.config) and not card.framing.pad_size:
        runtime = choose_runtime(device, settings, Traits(("fp16", "bf16"), fusable=True))
        return Network(Detr(model, runtime), runtime, takes_mask=True)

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
