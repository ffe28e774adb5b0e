"""Detectors from transformers."""

from pathlib import Path

import torch
from torch import Tensor
from transformers import AutoModelForObjectDetection

from tritonpipe.contract.settings import DetectorNetwork
from tritonpipe.models.card import DetectorCard
from tritonpipe.networks.detr import Detr
from tritonpipe.networks.engines.cuda_graphs import Outputs, recorder_for
from tritonpipe.networks.folding import fold_batch_norms
from tritonpipe.networks.network import Network
from tritonpipe.networks.pretrained import load_pretrained
from tritonpipe.networks.runtime import choose_runtime


def load(
    card: DetectorCard, settings: DetectorNetwork, root: Path, device: torch.device
) -> Network:
    model = load_pretrained(AutoModelForObjectDetection, card.source.path, "detection")
    if Detr.can_run(model.config):
        runtime = choose_runtime(device, settings, harmless=("fp16", "bf16"), fuses=True)
        return Network(Detr(model, runtime), runtime, recorder_for(device), takes_mask=True)

    if model.config.model_type in ("rt_detr", "rt_detr_v2"):
        fold_batch_norms(model)
    runtime = choose_runtime(device, settings)
    runtime.place(model)

    def forward(pixels: Tensor) -> Outputs:
        with runtime.autocast():
            outputs = model(pixel_values=pixels)
        return {name: outputs[name] for name in card.outputs}

    return Network(forward, runtime, recorder_for(device))
