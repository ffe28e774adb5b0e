"""A tiny detector with seeded weights and YOLOv8's output, and its answer by plain torch."""

import torch
from torchvision.ops import batched_nms, box_convert

SIDE, STRIDE, CLASSES = 128, 8, 3


class SeededYolo(torch.nn.Module):
    """Every cell gives a box several cells wide, so NMS has much to decide."""

    def __init__(self):
        super().__init__()
        seeded = torch.Generator().manual_seed(0)
        weight = torch.randn(4 + CLASSES, 3, STRIDE, STRIDE, generator=seeded) / 4
        self.register_buffer("weight", weight)
        steps = torch.arange(SIDE // STRIDE) + 0.5
        cells = torch.stack(torch.meshgrid(steps, steps, indexing="xy")).flatten(1)
        self.register_buffer("cells", cells)

    def forward(self, pixels):
        """[B, 4 + classes, cells]: `cx cy w h` in pixels, then the scores."""
        raw = torch.nn.functional.conv2d(pixels - 0.5, self.weight, stride=STRIDE).flatten(2)
        centres, sizes = self.cells + raw[:, :2].tanh(), 3 + 3 * raw[:, 2:4].sigmoid()
        return torch.cat([centres * STRIDE, sizes * STRIDE, (raw[:, 4:] - 1).sigmoid()], 1)

    def save(self, path):
        torch.jit.trace(self, torch.zeros(1, 3, SIDE, SIDE)).save(path)

    def detect(self, pixels, score_threshold, iou_threshold):
        """Rows of (score, class, box), best first, for a picture that needs no resizing."""
        rows = self(torch.from_numpy(pixels).permute(2, 0, 1)[None] / 255)[0].T
        rows = rows[rows[:, 4:].amax(1) >= score_threshold]
        scores, classes = rows[:, 4:].max(1)
        boxes = box_convert(rows[:, :4], "cxcywh", "xyxy").clamp(0, SIDE)
        kept = batched_nms(boxes, scores, classes, iou_threshold)
        return [(scores[i].item(), classes[i].item(), boxes[i].tolist()) for i in kept]
