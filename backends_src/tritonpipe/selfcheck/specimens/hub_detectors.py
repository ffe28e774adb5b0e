"""DETR, which has an optimised forward pass, and RT-DETR, which runs transformers' own."""

from functools import cached_property
from types import SimpleNamespace
from typing import Any

import transformers
from PIL import Image
from torch import Tensor

from tritonpipe.selfcheck.findings import SCORE_THRESHOLD, ScoredItem
from tritonpipe.selfcheck.specimens.specimen import DetectorSpecimen, detections
from tritonpipe.selfcheck.specimens.weights import Spread, calibrate, link_cached

# Residual branches are kept small, or rounding errors would grow with each block.
_DETR_SPREADS: dict[str, Spread] = {
    "class_labels": (0, 2.5),
    r"bbox_predictor\.layers\.2": (-0.3, 0.5),
    r"decoder\.layers\.0\.encoder_attn\.o_proj": (0, 1),  # Before it, all queries are zeros.
    r"encoder\.layers.*(o_proj|fc2)": (0, 0.1),
    "o_proj|fc2|bn3": (0, 0.2),
    "[qk]_proj": (0, 1.4),
}
_RTDETR_SPREADS: dict[str, Spread] = {
    "class_embed": (-4, 1.2),
    r"bbox_\w+(\.\d)?\.layers\.2": (0, 0.1),
    r"o_proj|output_proj|fc2|layer\.2\.normalization": (0, 0.2),
}


class _HubDetector(DetectorSpecimen):
    @cached_property
    def _processor(self) -> Any:
        return transformers.AutoImageProcessor.from_pretrained(self.folder / "model")

    def load(self) -> Any:
        return transformers.AutoModelForObjectDetection.from_pretrained(self.folder / "model")

    def pixels(self, image: Image.Image) -> Tensor:
        batch: Tensor = self._processor(image, return_tensors="pt")["pixel_values"]
        return batch[0]

    def forward(self, batch: Tensor) -> tuple[Tensor, Tensor]:
        outputs = self.model(pixel_values=batch)
        return outputs.logits, outputs.pred_boxes

    def postprocess(self, scores: Tensor, boxes: Tensor, size: Tensor) -> list[ScoredItem]:
        outputs = SimpleNamespace(logits=scores[None], pred_boxes=boxes[None])
        [found] = self._processor.post_process_object_detection(outputs, SCORE_THRESHOLD, [(1, 1)])
        return detections(found["labels"], found["scores"], found["boxes"])


class HubDetr(_HubDetector):
    def create(self, small: bool) -> dict[str, Any]:
        folder = self.folder / "model"
        self.real_weights = not small and link_cached("facebook/detr-resnet-50", folder)
        if not self.real_weights:
            shortest, longest, depth = (128, 213, 1) if small else (800, 1333, 6)
            size = {"shortest_edge": shortest, "longest_edge": longest}
            transformers.DetrImageProcessor(size=size).save_pretrained(folder)
            config = transformers.AutoConfig.for_model(
                "detr", num_labels=91, encoder_layers=depth, decoder_layers=depth
            )
            model = transformers.AutoModelForObjectDetection.from_config(config)
            model.model.query_position_embeddings.weight.data.normal_()
            example = self.preprocess(self.items()[0])[0][None]
            calibrate(model, lambda: model(pixel_values=example), _DETR_SPREADS)
            model.save_pretrained(folder)
        return self.keys | {"model": "model"}


class RtDetr(_HubDetector):
    def create(self, small: bool) -> dict[str, Any]:
        folder = self.folder / "model"
        self.real_weights = not small and link_cached("PekingU/rtdetr_r50vd", folder)
        if not self.real_weights:
            side, depth = (160, 2) if small else (640, 6)
            size = {"height": side, "width": side}
            transformers.RTDetrImageProcessor(size=size).save_pretrained(folder)
            config = transformers.AutoConfig.for_model(
                "rt_detr", num_labels=80, decoder_layers=depth
            )
            model = transformers.AutoModelForObjectDetection.from_config(config)
            calibrate(model, lambda: model(pixel_values=self.examples()[:2]), _RTDETR_SPREADS)
            model.save_pretrained(folder)
        return self.keys | {"model": "model"}
