"""One function for each detector family, from a network's raw outputs to `Candidates`.

`Family.decoder` names the function. It takes a `HeadContext`, then the outputs in FP32, in the
order that the family's reader in `models.layouts` gives them.
"""

from dataclasses import replace
from functools import cache, lru_cache

import torch
from torch import Tensor

from tritonpipe.errors import ModelError
from tritonpipe.models.layouts import grid_sizes, grid_strides
from tritonpipe.networks.candidates import (
    Candidates,
    HeadContext,
    anchored_boxes,
    cxcywh_to_xyxy,
    without_background,
)
from tritonpipe.networks.outputs import require_finite
from tritonpipe.vision.framing import Size

# Far beyond any picture, but finite after exp.
_LARGEST_LOG_SIZE = 20
# A box may reach beyond the picture, but not by this many pictures.
FARTHEST_BOX_EDGE = 8


def detr(context: HeadContext, logits: Tensor, boxes_cxcywh: Tensor) -> Candidates:
    """DETR: each query's best class by softmax, where the last column is "nothing"."""
    context.expect_classes(logits.shape[2] - 1)
    scores, classes = logits.softmax(dim=2)[..., :-1].max(dim=2)
    return Candidates(context.to_pixels(cxcywh_to_xyxy(boxes_cxcywh)), scores, classes, dense=False)


def rtdetr(context: HeadContext, logits: Tensor, boxes_cxcywh: Tensor) -> Candidates:
    """RT-DETR and D-FINE: the best (query, class) pairs by sigmoid, as many as it has queries."""
    _, queries, classes = logits.shape
    context.expect_classes(classes)
    scores, pairs = logits.sigmoid().flatten(1).topk(queries)
    boxes = boxes_cxcywh.take_along_dim((pairs // classes)[..., None], dim=1)
    return Candidates(
        context.to_pixels(cxcywh_to_xyxy(boxes)), scores, pairs % classes, dense=False
    )


def rtdetr_final_rows(context: HeadContext, rows: Tensor) -> Candidates:
    """Ultralytics' newer RT-DETR: final rows of `cx cy w h score class`, boxes as fractions."""
    boxes = context.to_pixels(cxcywh_to_xyxy(rows[..., :4]))
    return Candidates(boxes, rows[..., 4], rows[..., 5], dense=False)


def rtdetr_score_rows(context: HeadContext, rows: Tensor) -> Candidates:
    """Ultralytics' older RT-DETR: rows of `cx cy w h classes…`, each standing for its best class.

    The boxes are fractions of the input, and the scores have been through their sigmoid.
    """
    context.expect_classes(rows.shape[2] - 4)
    scores, classes = rows[..., 4:].max(dim=2)
    return Candidates(
        context.to_pixels(cxcywh_to_xyxy(rows[..., :4])), scores, classes, dense=False
    )


def yolov5(context: HeadContext, rows: Tensor) -> Candidates:
    """YOLOv5: rows of `cx cy w h objectness classes…`, each standing for its best class."""
    context.expect_classes(rows.shape[2] - 5)
    best, classes = rows[..., 5:].max(dim=2)
    return Candidates(cxcywh_to_xyxy(rows[..., :4]), rows[..., 4] * best, classes)


def yolov8(context: HeadContext, columns: Tensor) -> Candidates:
    """YOLOv8 and 11: columns of `cx cy w h classes…`, each standing for its best class."""
    context.expect_classes(columns.shape[1] - 4)
    scores, classes = columns[:, 4:].max(dim=1)
    return Candidates(cxcywh_to_xyxy(columns[:, :4].transpose(1, 2)), scores, classes)


def yolo_e2e(context: HeadContext, rows: Tensor) -> Candidates:
    """YOLOv10 and 26: final rows of `x1 y1 x2 y2 score class`."""
    return Candidates(rows[..., :4], rows[..., 4], rows[..., 5], dense=False)


def yolox(context: HeadContext, rows: Tensor) -> Candidates:
    """YOLOX: a row of `dx dy log(w) log(h) objectness classes…` for each cell, in strides."""
    context.expect_classes(rows.shape[2] - 5)
    cells = _yolox_cells(context.canvas, rows.shape[1], rows.device)
    centres = rows[..., :2] + cells[:, :2]
    sizes = rows[..., 2:4].clamp(max=_LARGEST_LOG_SIZE).exp()
    boxes = torch.cat([centres, sizes], dim=2) * cells[:, 2:]
    best, classes = rows[..., 5:].max(dim=2)
    return Candidates(cxcywh_to_xyxy(boxes), rows[..., 4] * best, classes)


@lru_cache(maxsize=16)
def _yolox_cells(canvas: Size, count: int, device: torch.device) -> Tensor:
    """YOLOX's grid cells as `column row stride` [N,3]: the finest grid first, each row by row."""
    if not (strides := grid_strides(canvas, count)):
        raise ModelError(f"{count} rows are not one for each of YOLOX's cells at {canvas}")
    cells = [
        (column, row, stride)
        for stride, grid in zip(strides, grid_sizes(canvas, strides), strict=True)
        for row in range(grid.height)
        for column in range(grid.width)
    ]
    return torch.tensor(cells, dtype=torch.float32, device=device)


def ssd_tensorflow(
    context: HeadContext, logits: Tensor, offsets: Tensor, anchors: Tensor | None = None
) -> Candidates:
    """TensorFlow's SSD with no post-processing: logits, and offsets `ty tx th tw` from anchors."""
    anchors = tensorflow_anchors(offsets.device) if anchors is None else anchors
    boxes = anchored_boxes(context, offsets, anchors, y_first=True)
    return replace(without_background(context, boxes, logits, unlabelled=0), logits=True)


@cache
def tensorflow_anchors(device: torch.device) -> Tensor:
    """The 1917 anchors, `cy cx h w`, that the SSDs of TensorFlow's model zoo have at 300x300."""
    scales = [0.2, 0.35, 0.5, 0.65, 0.8, 0.95, 1.0]
    anchors = []
    for level, cells in enumerate((19, 10, 5, 3, 2, 1)):
        scale = scales[level]
        shapes = [(scale, aspect) for aspect in (1, 2, 1 / 2, 3, 1 / 3)]
        shapes.append(((scale * scales[level + 1]) ** 0.5, 1))
        if level == 0:
            shapes = [(0.1, 1), (scale, 2), (scale, 1 / 2)]
        anchors += [
            ((row + 0.5) / cells, (column + 0.5) / cells, side / aspect**0.5, side * aspect**0.5)
            for row in range(cells)
            for column in range(cells)
            for side, aspect in shapes
        ]
    return torch.tensor(anchors, device=device)


def ssd_torchvision(context: HeadContext, logits: Tensor, offsets: Tensor) -> Candidates:
    """torchvision's SSD300 and SSDLite320: logits, and offsets `dx dy dw dh` from anchors."""
    anchors = _torchvision_anchors(offsets.shape[1], offsets.device)
    boxes = anchored_boxes(context, offsets, anchors, y_first=False)
    return without_background(context, boxes, logits.softmax(dim=2), unlabelled=1)


@cache
def _torchvision_anchors(count: int, device: torch.device) -> Tensor:
    """Anchors `cx cy w h` as fractions. Their count tells SSD300 from SSDLite320."""
    # Importing torchvision takes seconds, and no other family needs it.
    from torchvision.models.detection.anchor_utils import DefaultBoxGenerator
    from torchvision.models.detection.image_list import ImageList
    from torchvision.ops import box_convert

    if count == 8732:
        side, grids = 300, (38, 19, 10, 5, 3, 1)
        generator = DefaultBoxGenerator(
            [[2], [2, 3], [2, 3], [2, 3], [2], [2]],
            scales=[0.07, 0.15, 0.33, 0.51, 0.69, 0.87, 1.05],
            steps=[8, 16, 32, 64, 100, 300],
        )
    else:
        side, grids = 320, (20, 10, 5, 3, 2, 1)
        generator = DefaultBoxGenerator([[2, 3]] * 6, min_ratio=0.2, max_ratio=0.95)
    picture = ImageList(torch.empty(1, 3, side, side), [(side, side)])
    [boxes] = generator(picture, [torch.empty(1, 1, cells, cells) for cells in grids])
    anchors: Tensor = box_convert(boxes, "xyxy", "cxcywh") / side
    return anchors.to(device)


def tf_ssd(
    context: HeadContext, count: Tensor, scores: Tensor, classes: Tensor, boxes_yxyx: Tensor
) -> Candidates:
    """A TensorFlow detector with its own post-processing, which gives the four layers already."""
    if context.class_count:
        context.expect_classes(context.class_count, context.class_count + 1)
        # The classes count from 0, but a label table may start with a line for the background.
        classes = classes + int(context.label_count == context.class_count + 1)
    real = _real_rows(count, scores)
    boxes = context.to_pixels(boxes_yxyx[..., [1, 0, 3, 2]])
    return Candidates(boxes, scores.where(real, torch.nan), classes, dense=False)


def check_tf_ssd(layers: dict[str, Tensor]) -> None:
    """Raise unless the real rows of `tf_ssd`'s arguments are finite, with boxes as fractions."""
    count, scores, classes, boxes = layers.values()
    real = _real_rows(count, scores)
    boxes = boxes.where(real[..., None], 0)
    unpadded = (count, scores.where(real, 0), classes.where(real, 0), boxes)
    require_finite(dict(zip(layers, unpadded, strict=True)))
    # Boxes in pixels would be clipped to nothing, which passes for "nothing here".
    if boxes.numel() and (peak := float(boxes.max())) > FARTHEST_BOX_EDGE:
        raise ModelError(
            f"its boxes reach {peak:.0f}, so they are in pixels, but head tf-ssd reads fractions "
            "of the picture; use head: raw with a parser"
        )


def _real_rows(count: Tensor, scores: Tensor) -> Tensor:
    """A mask [B,N] of the rows before the count. The others are padding, and hold anything."""
    return torch.arange(scores.shape[1], device=scores.device) < count.reshape(-1, 1).trunc()
