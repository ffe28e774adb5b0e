"""The detector families: each one's output layout, and its usual input.

A new family is one entry in FAMILIES, its reader in `layouts`, and a function in `networks.heads`.
"""

from dataclasses import dataclass, replace

from tritonpipe.contract.settings import Channels, Head
from tritonpipe.models import layouts
from tritonpipe.models.scaling import (
    IMAGENET,
    MINUS_ONE_TO_ONE,
    VGG,
    ZERO_TO_255,
    ZERO_TO_ONE,
    Scaling,
)
from tritonpipe.vision.framing import Framing, Size


@dataclass(frozen=True)
class Family:
    head: Head
    decoder: str
    """The name of the function in `networks.heads` that decodes the outputs."""
    read: layouts.LayoutReader
    framing: Framing
    scaling: Scaling
    iou_threshold: float = 0.5
    per_class: int | None = None
    """The most candidates of one class that the family's reference passes on to NMS."""
    channels: Channels = "rgb"
    logits: bool = False
    """Whether its first output is logits, among which minus infinity is a score of 0."""
    by_column: bool = False
    """Whether its table has a column for each candidate, rather than a row."""
    clip_before_nms: bool = True
    """Whether the family's reference clips boxes to the picture before NMS, rather than after."""


_STRETCH_300 = Framing("stretch", Size(300, 300), antialias=False)
_STRETCH_320 = Framing("stretch", Size(320, 320), antialias=False)
_STRETCH_640 = Framing("stretch", Size(640, 640), antialias=False)
_LETTERBOX = Framing("letterbox", Size(640, 640), antialias=False)
_SHORTEST_SIDE = Framing("shortest-side", Size(800, 1333), antialias=True)

SSD_TENSORFLOW = Family(
    "ssd",
    "ssd_tensorflow",
    layouts.anchored(1917, takes_anchors=True),
    _STRETCH_300,
    MINUS_ONE_TO_ONE,
    logits=True,
)
SSD300 = Family(
    "ssd",
    "ssd_torchvision",
    layouts.anchored(8732),
    _STRETCH_300,
    VGG,
    0.45,
    per_class=400,
    logits=True,
)
SSDLITE320 = Family(
    "ssd",
    "ssd_torchvision",
    layouts.anchored(3234),
    _STRETCH_320,
    MINUS_ONE_TO_ONE,
    0.55,
    per_class=300,
    logits=True,
)
DETR = Family(
    "detr", "detr", layouts.queries, _SHORTEST_SIDE, IMAGENET, iou_threshold=1, logits=True
)
RTDETR = Family(
    "rtdetr",
    "rtdetr",
    layouts.queries,
    replace(_STRETCH_640, antialias=True),
    ZERO_TO_ONE,
    iou_threshold=1,
    logits=True,
)
# Ultralytics' RT-DETR gives one table, in either of two layouts.
RTDETR_FINAL_ROWS = Family(
    "rtdetr",
    "rtdetr_final_rows",
    layouts.rtdetr_final_rows,
    _STRETCH_640,
    ZERO_TO_ONE,
    iou_threshold=1,
)
RTDETR_SCORE_ROWS = replace(
    RTDETR_FINAL_ROWS, decoder="rtdetr_score_rows", read=layouts.rtdetr_score_rows
)
YOLOV5 = Family("yolov5", "yolov5", layouts.yolov5_rows, _LETTERBOX, ZERO_TO_ONE)
YOLOV8 = replace(
    YOLOV5, head="yolov8", decoder="yolov8", read=layouts.yolov8_columns, by_column=True
)
YOLO_E2E = Family(
    "yolo-e2e", "yolo_e2e", layouts.yolo_final_rows, _LETTERBOX, ZERO_TO_ONE, iou_threshold=1
)
YOLOX = Family(
    "yolox",
    "yolox",
    layouts.yolox_rows,
    replace(_LETTERBOX, centred=False),
    ZERO_TO_255,
    channels="bgr",
    clip_before_nms=False,
)
TF_SSD = Family("tf-ssd", "tf_ssd", layouts.final_layers, _STRETCH_300, ZERO_TO_255)
RAW = Family("raw", "", layouts.as_declared, _STRETCH_640, ZERO_TO_ONE)

ULTRALYTICS_YOLO = (YOLOV5, YOLOV8, YOLO_E2E)
"""The families that have segmentation exports, and whose `.tflite` boxes may be fractions."""

FAMILIES = (
    YOLOV5,
    YOLOV8,
    YOLO_E2E,
    YOLOX,
    TF_SSD,
    SSD_TENSORFLOW,
    SSD300,
    SSDLITE320,
    DETR,
    RTDETR,
    RTDETR_FINAL_ROWS,
    RTDETR_SCORE_ROWS,
)
