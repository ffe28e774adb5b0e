"""DETR's forward pass over transformers' own layers, with nothing that waits for the device."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from tritonpipe.networks.batch_norm import fold_batch_norms
from tritonpipe.networks.outputs import Outputs
from tritonpipe.networks.runtime import Runtime


class Detr:
    @staticmethod
    def can_run(config: Any) -> bool:
        if config.model_type != "detr" or config.position_embedding_type != "sine":
            return False
        backbone = getattr(config.backbone_config, "backbone", config.backbone_config.model_type)
        return str(backbone).startswith("resnet") and "v2" not in backbone

    def __init__(self, model: Any, runtime: Runtime) -> None:
        self._runtime = runtime
        self._body = model.model
        fold_batch_norms(self._body.backbone)
        runtime.place(self._body)
        self._features = _MaskedBackbone(self._body.backbone.model)
        # Half precision would move a box's edge by pixels, so the two small heads stay in FP32.
        self._classes = model.class_labels_classifier.to(runtime.device)
        self._boxes = model.bbox_predictor.to(runtime.device)

    def __call__(self, pixels: Tensor, mask: Tensor | None = None) -> Outputs:
        body = self._body
        with self._runtime.autocast():
            grid = body.input_projection(self._features(pixels, mask))
            memory = grid.flatten(2).transpose(1, 2).float()

            if mask is None:
                real, visible = memory.new_ones(1, *grid.shape[2:]), None
            else:
                real = _on_grid(mask, grid).float()
                visible = real.flatten(1)[:, None, None].log().to(grid.dtype)  # 0 or -inf
            positions = sine_positions(real, memory.shape[2])

            for layer in body.encoder.layers:
                memory = layer(memory, visible, spatial_position_embeddings=positions)
            queries = body.query_position_embeddings.weight.expand(len(pixels), -1, -1)
            hidden = torch.zeros_like(queries)
            for layer in body.decoder.layers:
                hidden = layer(hidden, None, positions, queries, memory, visible)
                if body.config.auxiliary_loss:  # As transformers does, even at inference.
                    hidden = body.decoder.layernorm(hidden)
            hidden = body.decoder.layernorm(hidden).float()
        return {"logits": self._classes(hidden), "pred_boxes": self._boxes(hidden).sigmoid()}


class _MaskedBackbone:
    """A ResNet that gives a padded picture the features that it would get with no padding.

    A layer that looks past the picture's edge must find zeros there. So the padding, which the
    layers before have filled with their biases, is set to zero again in front of each such layer.
    """

    def __init__(self, backbone: nn.Module) -> None:
        self._run = _last_map(backbone)
        self._padding: Tensor | None = None
        for layer in backbone.modules():
            if isinstance(layer, nn.Conv2d | nn.MaxPool2d) and layer.padding not in (0, (0, 0)):
                layer.register_forward_pre_hook(self._clear_padding)

    def __call__(self, pixels: Tensor, mask: Tensor | None) -> Tensor:
        self._padding = None if mask is None else ~mask
        return self._run(pixels)

    def _clear_padding(self, layer: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        if self._padding is not None:
            inputs[0].masked_fill_(_on_grid(self._padding, inputs[0])[:, None], 0)


def _on_grid(mask: Tensor, maps: Tensor) -> Tensor:
    """A mask of pixels [B,H,W], for the cells of feature maps [B,C,h,w]."""
    stride = mask.shape[1] // maps.shape[2]
    return mask[:, ::stride, ::stride]


def _last_map(backbone: nn.Module) -> Callable[[Tensor], Tensor]:
    # By name, since importing timm takes seconds. Its own pass would hold on to every stage's map.
    if type(backbone).__name__ == "FeatureListNet":
        return nn.Sequential(*backbone.children())
    return lambda pixels: backbone(pixels).feature_maps[-1]


def sine_positions(real: Tensor, width: int) -> Tensor:
    """Position codes [B,H*W,width] for a grid [B,H,W] that is 1 on the picture and 0 on padding."""
    down, across = real.cumsum(1), real.cumsum(2)
    place = torch.stack([down / (down[:, -1:] + 1e-6), across / (across[:, :, -1:] + 1e-6)], dim=3)
    periods = 10000 ** (torch.arange(width // 4, device=real.device) / (width // 4))
    angles = place[..., None] * (2 * math.pi) / periods
    return torch.stack([angles.sin(), angles.cos()], dim=5).reshape(len(real), -1, width)
