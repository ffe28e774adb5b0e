"""How the parse rule's time grows with the number of candidates."""

import timeit
from pathlib import Path

import numpy as np

from tritonpipe.vision.framing import Size
from tritonpipe.vision.ssd import Layers, Rule, parse

_RULE = Rule(class_count=80, score_threshold=0, iou_threshold=0.5, top_k=100)


def measure(data: Path, device: str) -> str:
    lines = ["| Candidates | 2,520 | 25,200 | Ratio |", "| --- | --: | --: | --: |"]
    for title, objects in (("all apart", None), ("crowded round 20 objects", 20)):
        few, many = (_milliseconds(count, objects or count) for count in (2520, 25200))
        lines.append(f"| {title} | {few:.2f} ms | {many:.2f} ms | {many / few:.1f} |")
    return "\n".join(lines)


def _milliseconds(count: int, objects: int) -> float:
    rng = np.random.default_rng(0)
    owner = rng.integers(objects, size=count)
    corners = rng.uniform(0, 0.8, (objects, 2))[owner] + rng.normal(0, 0.005, (count, 2))
    boxes = np.hstack([corners, corners + 0.2])
    layers = Layers(count, *(v.astype(np.float32) for v in (rng.random(count), owner % 80, boxes)))
    return (
        min(timeit.repeat(lambda: parse(layers, Size(640, 640), _RULE), number=1, repeat=40)) * 1e3
    )
