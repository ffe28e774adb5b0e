"""Tiny networks that find the red rectangle in their input, and report it as a family would.

They undo the usual normalisation of their family, so a wrong one shows as a wrong box.
"""

import json

import numpy as np
import onnx
import torch

CLASS_ID, SCORE = 1, 0.75
LABELS = ["nothing", "red", "other"]


def red_rectangle(height, width, box):
    pixels = np.zeros((height, width, 3), np.uint8)
    pixels[box[1] : box[3], box[0] : box[2], 0] = 255
    return pixels


class Planted(torch.nn.Module):
    def __init__(self, report, mean=(0, 0, 0), std=(1, 1, 1), channels_last=False):
        super().__init__()
        self.report, self.mean, self.std, self.channels_last = report, mean, std, channels_last

    def forward(self, pixels):
        pixels = pixels.permute(0, 3, 1, 2).float() if self.channels_last else pixels
        red, green = (pixels[:, c] * self.std[c] + self.mean[c] for c in (0, 1))
        (cx, w, width), (cy, h, height) = (_extent((red - green).amax(axis)) for axis in (1, 2))
        box = torch.stack([cx, cy, w, h], dim=1)[:, None]
        return self.report(box, box / torch.stack([width, height] * 2, dim=1)[:, None])


class Calling(torch.nn.Module):
    """A function as a network."""

    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, pixels):
        return self.function(pixels)


def yolox_network():
    """Takes BGR in 0..255."""
    network = Planted(yolox, std=(1 / 255,) * 3)
    return Calling(lambda pixels: network(pixels[:, [2, 1, 0]]))


def _extent(covered):
    ones = torch.ones_like(covered)
    length = covered.sum(1)
    return (covered * (ones.cumsum(1) - 0.5)).sum(1) / (length + 1e-6), length, ones.sum(1)


def _values(like, *values):
    return torch.zeros_like(like[..., :1]) + torch.tensor(values)


def _rows(first, count, fill=0.0):
    return torch.nn.functional.pad(first, (0, 0, 0, count - 1), value=fill)


def _corners(box):
    return torch.cat([box[..., :2] - box[..., 2:] / 2, box[..., :2] + box[..., 2:] / 2], dim=2)


def yolov5(box, fractions):
    return _rows(torch.cat([box, _values(box, 0.8, 0.1, SCORE / 0.8, 0.7)], dim=2), 25200)


def yolov8(box, fractions):
    return _rows(torch.cat([box, _values(box, 0.1, SCORE, 0.7)], dim=2), 2100).transpose(1, 2)


def yolo_e2e(box, fractions):
    return _rows(torch.cat([_corners(box), _values(box, SCORE, CLASS_ID)], dim=2), 300)


def yolox(box, fractions):
    """In the cell at column 5 and row 3 of the stride-16 grid, for an input of 416."""
    offsets = [box[..., :2] / 16 - torch.tensor([5.0, 3.0]), (box[..., 2:].abs() / 16 + 1e-6).log()]
    row = torch.cat([*offsets, _values(box, 0.8, 0.1, SCORE / 0.8, 0.7)], dim=2)
    before = 52 * 52 + 3 * 26 + 5
    return torch.nn.functional.pad(row, (0, 0, before, 3549 - before - 1))


def rtdetr_final_rows(box, fractions):
    return _rows(torch.cat([fractions, _values(box, SCORE, CLASS_ID)], dim=2), 300)


def rtdetr_two_scores(box, fractions):
    return _rows(torch.cat([fractions, _values(box, 0.1, SCORE)], dim=2), 300)


def rtdetr_three_scores(box, fractions):
    return _rows(torch.cat([fractions, _values(box, 0.1, SCORE, 0.7)], dim=2), 300)


def detr(box, fractions):
    return _rows(_values(box, 0.05, SCORE, 0.05, 0.15).log(), 10), _rows(fractions, 10)


def rtdetr(box, fractions):
    logits = _rows(_values(box, 0.1, SCORE, 0.2).logit(), 10, fill=-9.0)
    return {"pred_boxes": _rows(fractions, 10), "logits": logits}


def tf_ssd(box, fractions):
    """Its second row would win, but lies beyond the count."""
    boxes = _corners(fractions)[..., [1, 0, 3, 2]].repeat(1, 2, 1)
    scores, classes = _values(box, SCORE, 0.99)[:, 0], _values(box, CLASS_ID, 2.0)[:, 0]
    return boxes, classes, scores, _values(box, 1.0)[:, 0, 0]


def ssd(box, fractions):
    anchors = torch.tensor([[0.4, 0.6, 0.2, 0.3]] * 5)
    centre, size = fractions[..., [1, 0]], fractions[..., [3, 2]].abs() + 1e-6
    offsets = [10 * (centre - anchors[0, :2]) / anchors[0, 2:], 5 * (size / anchors[0, 2:]).log()]
    logits = _values(box, 0.99, 0.1, SCORE, 0.2, 0.1).logit()
    return _rows(torch.cat(offsets, dim=2), 5), _rows(logits, 5, fill=-9.0), anchors


def save_onnx(network, example, path, outputs, dynamic=None, **metadata):
    axes = {"images": dynamic} if dynamic else None
    names = {"input_names": ["images"], "output_names": outputs}
    torch.onnx.export(network, (example,), path, dynamo=False, dynamic_axes=axes, **names)
    model = onnx.load(path)
    onnx.helper.set_model_props(model, metadata)
    onnx.save(model, path)


def save_all(folder):
    """One file for each head, between them in every format, layout and kind of batch."""
    blank = torch.zeros(1, 3, 640, 640)
    names = repr(dict(enumerate(LABELS)))
    save_onnx(Planted(yolov5), blank, folder / "yolov5.onnx", ["output0"], names=names)

    save_onnx(yolox_network(), blank[..., :416, :416], folder / "yolox.onnx", ["output"])

    extra = {"config.txt": json.dumps({"imgsz": [320, 320], "names": dict(enumerate(LABELS))})}
    torch.jit.trace(Planted(yolov8), blank[..., :320, :320]).save(
        folder / "yolov8.torchscript", _extra_files=extra
    )

    pair, any_batch = torch.zeros(2, 3, 384, 640), ({0: torch.export.Dim("batch", max=2)},)
    program = torch.export.export(Planted(yolo_e2e), (pair,), dynamic_shapes=any_batch)
    torch.export.save(program, folder / "e2e.pt2")
    torch.export.save(torch.export.export(Planted(rtdetr), (pair,)), folder / "rtdetr.pt2")

    imagenet = Planted(detr, (0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    axes = {0: "batch", 2: "height", 3: "width"}
    save_onnx(imagenet, blank, folder / "detr.onnx", ["logits", "pred_boxes"], axes)

    layers = ["detection_boxes:0", "detection_classes:0", "detection_scores:0", "num_detections:0"]
    as_bytes = Planted(tf_ssd, std=(1 / 255,) * 3, channels_last=True)
    example = torch.zeros(1, 300, 300, 3, dtype=torch.uint8)
    save_onnx(as_bytes, example, folder / "tf_ssd.onnx", layers, {0: "batch", 1: "h", 2: "w"})

    signed = Planted(ssd, (0.5,) * 3, (0.5,) * 3)
    torch.jit.trace(signed, blank[..., :300, :300]).save(folder / "ssd.pt")
