"""The pieces of work that everybody is measured on."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np

import samples
from tritonpipe import Client
from tritonpipe.client.inputs import cell

Options = dict[str, float]
"""Request parameters, which a peer takes as keyword arguments."""


@dataclass(frozen=True)
class OneCell:
    """A request of one BYTES cell, whose answer is one cell of JSON."""

    input: str
    output: str
    pick: Callable[[Any], Any]
    """Picks the part of that JSON that is scored."""

    def __call__(self, client: Client, model: str, item: bytes | str, **options: float) -> Any:
        inputs = {self.input: cell(as_bytes(item))}
        reply = client.infer(model, inputs, outputs=[self.output], parameters=options)
        return self.pick(json.loads(reply[self.output][0, 0]))


@dataclass(frozen=True)
class Task:
    name: str
    unit: str
    items: Callable[[Path], Sequence[Any]]
    """One for each request."""
    ask: Callable[..., Any]
    """Sends an item to one of our pipelines, and gives the part of the answer that is scored."""
    score: Callable[[Path, list[Any], list[Any]], str]
    units_per_item: int = 1


@dataclass(frozen=True, kw_only=True)
class Work:
    name: str
    title: str
    task: Task
    model: str
    """A hub id, or a path that starts with `{data}`."""
    settings: dict[str, Any] = field(default_factory=dict)
    """More keys for its entry in a spec."""
    other_pipelines: dict[str, dict[str, str]] = field(default_factory=dict)
    gflop: float
    """For the mean item, as `flops.py` counts it."""
    file_precision: str | None = None
    """What the model's file multiplies in, if it leaves no choice."""
    clients: int
    """For throughput on a CPU. The plain servers batch as many."""
    crowd: int
    """Requests in a round, for throughput on a CPU."""
    alone: int
    """Requests in a round, for the latency of one client."""
    rounds: int
    timed: Options = field(default_factory=dict)
    scored: Options = field(default_factory=dict)
    """If these equal `timed`, the timed rounds supply the answers that are scored."""

    def source(self, data: Path) -> str:
        return self.model.format(data=data)

    def pipelines(self, data: Path, precision: str = "auto") -> dict[str, dict[str, Any]]:
        """Its part of a spec."""
        entry = {"task": self.task.name, "model": self.model, **self.settings}
        entry = {k: v.format(data=data) if isinstance(v, str) else v for k, v in entry.items()}
        entries = {self.name: entry, **self.other_pipelines}
        return {name: each | {"precision": precision} for name, each in entries.items()}


def as_bytes(item: bytes | str) -> bytes:
    return item.encode() if isinstance(item, str) else item


def _best_label(result: dict[str, Any]) -> str:
    return result["labels"][0]["label"]


def _embed(client: Client, model: str, texts: list[str]) -> np.ndarray:
    column = np.array(texts, object)[:, None]
    return client.infer(model, {"TEXT": column}, outputs=["EMBEDDING"])["EMBEDDING"]


_DETECT = OneCell("IMAGE", "DETECTIONS", itemgetter("detections"))
_CLASSIFY = OneCell("TEXT", "RESULT", _best_label)

_DETECTION = Task("detection", "photos", samples.photos, _DETECT, samples.average_precision)
_CASCADE = Task("detection", "photos", samples.photos, _DETECT, samples.agreeing_crops)
_CLASSIFICATION = Task(
    "text-classification", "texts", samples.sentences, _CLASSIFY, samples.right_labels
)
_EMBEDDING = Task(
    "text-embedding", "texts", samples.text_batches, _embed, samples.spearman, samples.BATCH
)

DETR = Work(
    name="detr",
    title="DETR-R50",
    task=_DETECTION,
    model="facebook/detr-resnet-50",
    gflop=171,
    clients=4,
    crowd=20,
    alone=1,
    rounds=5,
    # Beside this network, reporting all 100 boxes costs nothing.
    timed={"score_threshold": 0},
    scored={"score_threshold": 0},
)
DISTILBERT = Work(
    name="distilbert",
    title="DistilBERT",
    task=_CLASSIFICATION,
    model="distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    gflop=2.15,
    clients=32,
    crowd=872,
    alone=20,
    rounds=3,
)
YOLOV8 = Work(
    name="yolov8",
    title="YOLOv8n",
    task=_DETECTION,
    model="{data}/models/yolov8n_int8.onnx",
    settings={"iou_threshold": 0.7},
    gflop=8.74,
    file_precision="int8",
    clients=8,
    crowd=25,
    alone=3,
    rounds=4,
    timed={"score_threshold": 0.25},
    scored={"score_threshold": 0.01},
)
SSD = Work(
    name="ssd",
    title="SSD-MobileNet",
    task=_DETECTION,
    model="{data}/ssd/ssd_mobilenet_v1.tflite",
    settings={"labels": "{data}/ssd/labels.txt"},
    gflop=1.46,
    clients=8,
    crowd=100,
    alone=5,
    rounds=4,
    timed={"score_threshold": 0.5},
    scored={"score_threshold": 0},
)
MINILM = Work(
    name="minilm",
    title="MiniLM",
    task=_EMBEDDING,
    model="sentence-transformers/all-MiniLM-L6-v2",
    gflop=11.1,
    clients=4,
    crowd=24,
    alone=2,
    rounds=4,
)
CASCADE = Work(
    name="cascade",
    title="YOLOX, then ResNet-50",
    task=_CASCADE,
    model="{data}/models/yolox_nano.onnx",
    settings={"labels": "coco80", "iou_threshold": 0.45, "crops": {"kind": "kinds"}},
    other_pipelines={"kinds": {"task": "image-classification", "model": "microsoft/resnet-50"}},
    gflop=25.3,
    clients=8,
    crowd=25,
    alone=2,
    rounds=4,
    timed={"score_threshold": 0.5},
    scored={"score_threshold": 0.5},
)
WORKS = {work.name: work for work in (DETR, DISTILBERT, YOLOV8, SSD, MINILM, CASCADE)}
