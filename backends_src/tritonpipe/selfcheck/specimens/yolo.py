"""A network with YOLOv8's output and about the cost of its smallest size, in three file formats."""

from abc import abstractmethod
from pathlib import Path
from typing import Any, ClassVar

import cv2
import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torchvision.ops import Conv2dNormActivation, batched_nms, box_convert

from tritonpipe.errors import needs_extra
from tritonpipe.selfcheck.findings import SCORE_THRESHOLD, ScoredItem
from tritonpipe.selfcheck.specimens.specimen import DetectorSpecimen, detections
from tritonpipe.selfcheck.specimens.weights import calibrate

_SIDE, _CLASSES, _IOU = 640, 80, 0.5


class Yolo(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        widths, depths = (3, 16, 32, 64, 128, 256), (0, 2, 4, 4, 4)
        self.stages = nn.ModuleList(
            nn.Sequential(_conv(narrow, wide, 2), *(_conv(wide, wide, 1) for _ in range(depth)))
            for narrow, wide, depth in zip(widths, widths[1:], depths, strict=False)
        )
        self.heads = nn.ModuleList(nn.Conv2d(width, 4 + _CLASSES, 1) for width in widths[3:])

    def forward(self, pixels: Tensor) -> Tensor:
        """[B, 4 + classes, cells]: each cell's `cx cy w h` in pixels, then its scores."""
        maps, levels = self.stages[1](self.stages[0](pixels)), []
        for stage, head, stride in zip(self.stages[2:], self.heads, (8, 16, 32), strict=True):
            maps = stage(maps)
            raw = head(maps).flatten(2)
            # An export keeps this device as a constant, as real ones do.
            steps = torch.arange(_SIDE // stride, device=pixels.device) + 0.5
            cells = torch.stack(torch.meshgrid(steps, steps, indexing="xy")).flatten(1)
            centres, sizes = cells + raw[:, :2].tanh(), 8 * raw[:, 2:4].sigmoid()
            scores = (raw[:, 4:] - 4.5).sigmoid()
            levels.append(torch.cat([centres * stride, sizes * stride, scores], 1))
        return torch.cat(levels, 2)


def _conv(inputs: int, outputs: int, stride: int) -> Any:
    return Conv2dNormActivation(inputs, outputs, 3, stride, activation_layer=nn.SiLU)


class _ExportedYolo(DetectorSpecimen):
    file: ClassVar[str]

    def create(self, small: bool) -> dict[str, Any]:
        model, examples = Yolo(), self.examples()
        calibrate(model, lambda: model(examples), {"heads": (0, 1)})
        torch.save(model.state_dict(), self.folder / "plain.pth")
        self.export(model.requires_grad_(False), examples[:2], self.folder / self.file)
        return self.keys | {"model": self.file, "input_size": _SIDE, "iou_threshold": _IOU}

    @abstractmethod
    def export(self, model: nn.Module, example: Tensor, path: Path) -> None: ...

    def load(self) -> Any:
        model = Yolo()
        model.load_state_dict(torch.load(self.folder / "plain.pth"))
        return model

    def pixels(self, image: Image.Image) -> Tensor:
        left, top, width, height = _letterbox(*image.size)
        canvas = np.full((_SIDE, _SIDE, 3), 114, np.uint8)
        resized = cv2.resize(np.asarray(image), (width, height))
        canvas[top : top + height, left : left + width] = resized
        return torch.from_numpy(canvas).permute(2, 0, 1).contiguous() / 255

    def forward(self, batch: Tensor) -> tuple[Tensor, Tensor]:
        rows = self.model(batch).mT
        return rows[..., 4:], rows[..., :4]

    def postprocess(self, scores: Tensor, boxes: Tensor, size: Tensor) -> list[ScoredItem]:
        scores, classes = scores.max(1)
        confident = scores >= SCORE_THRESHOLD
        left, top, width, height = _letterbox(int(size[1]), int(size[0]))
        corners = box_convert(boxes[confident], "cxcywh", "xyxy") - torch.tensor([left, top] * 2)
        corners = (corners / torch.tensor([width, height] * 2)).clamp(0, 1)
        kept = batched_nms(corners, scores[confident], classes[confident], _IOU)
        return detections(classes[confident][kept], scores[confident][kept], corners[kept])


def _letterbox(width: int, height: int) -> tuple[int, int, int, int]:
    """Where a picture goes on the canvas: left, top, width and height."""
    width, height = (round(side * _SIDE / max(width, height)) for side in (width, height))
    return (_SIDE - width) // 2, (_SIDE - height) // 2, width, height


class TorchScriptYolo(_ExportedYolo):
    file = "yolo.torchscript"

    def export(self, model: nn.Module, example: Tensor, path: Path) -> None:
        torch.jit.trace(model, example, check_trace=False).save(path)


class Pt2Yolo(_ExportedYolo):
    file = "yolo.pt2"

    def export(self, model: nn.Module, example: Tensor, path: Path) -> None:
        batch = {0: torch.export.Dim("batch", max=64)}
        torch.export.save(torch.export.export(model, (example,), dynamic_shapes=[batch]), path)


class OnnxYolo(_ExportedYolo):
    file = "yolo.onnx"

    def create(self, small: bool) -> dict[str, Any]:
        with needs_extra("onnx"):
            import onnxruntime

        keys = super().create(small)
        on_gpu = "CUDAExecutionProvider" in onnxruntime.get_available_providers()
        return keys if on_gpu else keys | {"device": "cpu"}

    def export(self, model: nn.Module, example: Tensor, path: Path) -> None:
        axes = {name: {0: "batch"} for name in ("images", "output0")}
        names: dict[str, Any] = {"input_names": ["images"], "output_names": ["output0"]}
        torch.onnx.export(model, (example,), path, dynamo=False, dynamic_axes=axes, **names)
