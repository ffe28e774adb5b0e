"""An SSD on MobileNet v1, as a `.tflite` file for the server and in torch for comparison."""

from typing import Any

import cv2
import numpy as np
import tflite
import torch
from PIL import Image
from torch import Tensor, nn
from torchvision.ops import batched_nms, box_convert

from tritonpipe.selfcheck.findings import SCORE_THRESHOLD, ScoredItem
from tritonpipe.selfcheck.specimens.specimen import DetectorSpecimen, detections
from tritonpipe.selfcheck.specimens.tflite_writer import TfliteWriter
from tritonpipe.selfcheck.specimens.weights import calibrate

_SIDE, _CELLS, _CLASSES, _IOU = 300, 19, 90, 0.6
_ANCHOR_SIDES = (0.1, 0.2, 0.35, 0.5, 0.8)
# Each block's width and stride.
_BLOCKS = ((64, 1), (128, 2), (128, 1), (256, 2), (256, 1), (512, 2), *[(512, 1)] * 7)


class MobileNetSsd(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        layers = [nn.Conv2d(3, 32, 3, 2)]
        for width, stride in _BLOCKS:
            last = layers[-1].out_channels
            layers += [nn.Conv2d(last, last, 3, stride, groups=last), nn.Conv2d(last, width, 1)]
        self.body = nn.ModuleList(layers)
        self.logits = nn.Conv2d(width, len(_ANCHOR_SIDES) * (1 + _CLASSES), 1)
        self.offsets = nn.Conv2d(width, len(_ANCHOR_SIDES) * 4, 1)

    def forward(self, maps: Tensor) -> tuple[Tensor, Tensor]:
        for layer in self.body:
            if layer.kernel_size == (3, 3):  # TensorFlow's SAME padding.
                before = 1 if layer.stride == (1, 1) else maps.shape[2] % 2
                maps = nn.functional.pad(maps, (before, 1, before, 1))
            maps = nn.functional.relu6(layer(maps))
        logits, offsets = (head(maps).permute(0, 2, 3, 1) for head in (self.logits, self.offsets))
        return logits.reshape(len(maps), -1, 1 + _CLASSES), offsets.reshape(len(maps), -1, 4)


def _anchors() -> Tensor:
    """The anchors, `cy cx h w`, as fractions of the picture."""
    centres = (torch.arange(_CELLS) + 0.5) / _CELLS
    return torch.cartesian_prod(centres, centres, torch.tensor(_ANCHOR_SIDES))[:, [0, 1, 2, 2]]


def _as_tflite(model: Any) -> bytes:
    file, anchors = TfliteWriter(), _anchors().numpy()
    maps = file.tensor((1, _SIDE, _SIDE, 3))
    for layer in model.body:
        maps = file.convolution(maps, layer, tflite.ActivationFunctionType.RELU6)
    offsets, logits = (
        file.op("RESHAPE", [file.convolution(maps, head)], (1, len(anchors), columns))
        for head, columns in ((model.offsets, 4), (model.logits, 1 + _CLASSES))
    )
    scores = file.op("LOGISTIC", [logits], file.shapes[logits])
    options = {"num_classes": _CLASSES, "nms_iou_threshold": _IOU}
    inputs = [offsets, scores, file.constant(anchors)]
    file.custom_op("TFLite_Detection_PostProcess", inputs, options)
    return file.finish()


class TfliteSsd(DetectorSpecimen):
    def create(self, small: bool) -> dict[str, Any]:
        model = MobileNetSsd()
        calibrate(model, lambda: model(self.examples()), {"logits": (-4.5, 1), "offsets": (0, 1)})
        torch.save(model.state_dict(), self.folder / "plain.pth")
        (self.folder / "ssd.tflite").write_bytes(_as_tflite(model.requires_grad_(False)))
        return self.keys | {"model": "ssd.tflite"}

    def load(self) -> Any:
        model = MobileNetSsd()
        model.load_state_dict(torch.load(self.folder / "plain.pth"))
        return model

    def pixels(self, image: Image.Image) -> Tensor:
        resized = torch.from_numpy(cv2.resize(np.asarray(image), (_SIDE, _SIDE)))
        return resized.permute(2, 0, 1).contiguous() / 127.5 - 1

    def forward(self, batch: Tensor) -> tuple[Tensor, Tensor]:
        logits, offsets = self.model(batch)
        return logits[..., 1:].sigmoid(), offsets

    def postprocess(self, scores: Tensor, boxes: Tensor, size: Tensor) -> list[ScoredItem]:
        rows, classes = torch.where(scores >= SCORE_THRESHOLD)
        scores, offsets, anchors = scores[rows, classes], boxes[rows], _anchors()[rows]
        centres = anchors[:, :2] + anchors[:, 2:] * offsets[:, :2] / 10
        sizes = anchors[:, 2:] * (offsets[:, 2:] / 5).exp()
        cxcywh = torch.cat([centres.flip(1), sizes.flip(1)], 1)
        corners = box_convert(cxcywh, "cxcywh", "xyxy").clamp(0, 1)
        kept = batched_nms(corners, scores, classes, _IOU)
        return detections(classes[kept], scores[kept], corners[kept])
