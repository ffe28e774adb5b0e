"""Boxes and masks on the picture, and a table of them."""

import json
import math
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from tritonpipe.client.transport import Json
from tritonpipe.console.markup import Html, joined, note, picture, swatch, table, tag, tint
from tritonpipe.console.views.pictures import for_display
from tritonpipe.console.views.scene import MISFIT, Scene
from tritonpipe.contract import tensors as t
from tritonpipe.contract.results import Detection, attribute_names
from tritonpipe.contract.rle import Mask
from tritonpipe.contract.tensors import Array
from tritonpipe.vision.drawing import caption, outlined
from tritonpipe.vision.framing import Size
from tritonpipe.vision.labels import name_key

_MOST_DRAWN = 300
# In pixels on a phone, as style.css has them.
_PHONE_WIDTH, _ROW_HEIGHT, _LETTER_WIDTH = 366, 16, 8
_MOST_ROWS = 4


def draw_boxes(scene: Scene, by_hand: bool) -> Html | None:
    if (found := read_boxes(scene, by_hand)) is None:
        return None
    wanted = {name_key(name) for name in scene.classes}
    kept = [
        item
        for item in found
        if item.score >= scene.score_threshold
        and (not wanted or wanted & {name_key(item.label), str(item.class_id)})
    ]
    drawn = kept[:_MOST_DRAWN]
    parts = [] if scene.picture is None else [_annotated(scene.picture, drawn)]
    names = attribute_names(drawn)
    columns = ("label", "score>", "x1>", "y1>", "x2>", "y2>", *names)
    rows = (_row(item, names) for item in drawn)
    parts.append(table(columns, rows) if drawn else note("Nothing was found."))
    if ours := scene.document("detections", "crops_truncated"):
        left_out = dict(ours["crops_truncated"]).items()
        parts += [note(f"{name}: max_crops left out {count}.") for name, count in left_out]
    if len(kept) > len(drawn):
        parts.append(note(f"The best {len(drawn)} of {len(kept)} are shown."))
    return joined(parts)


def read_boxes(scene: Scene, by_hand: bool = False) -> list[Detection] | None:
    """Detections, best first, from our JSON, FastDeploy's, or tensors of boxes and scores."""
    found: Iterable[Detection] | None
    if ours := scene.document("detections"):
        found = map(_from_json, ours["detections"])
    elif theirs := scene.document("boxes", "scores", "label_ids"):
        found = _named(scene, theirs["label_ids"], theirs["scores"], theirs["boxes"])
        if theirs.get("masks") and scene.picture is not None:
            size = Size(*scene.picture.shape[:2])
            pairs = zip(found, theirs["masks"], strict=False)
            found = [replace(item, mask=_from_crop(crop, item, size)) for item, crop in pairs]
    elif (found := _from_tensors(scene, by_hand)) is None:
        return None
    finite = (item for item in found if all(map(math.isfinite, (item.score, *item.box))))
    return sorted(finite, key=lambda item: -item.score)


def _from_json(item: Json) -> Detection:
    found = _detection(item["label"], item["class_id"], item["score"], item["box"], _rle(item))
    attributes = item.get("attributes")
    return replace(found, attributes=attributes) if isinstance(attributes, dict) else found


def _rle(item: Json) -> Mask | None:
    """None also for another model's `mask` of another form, whose boxes are still worth drawing."""
    with suppress(*MISFIT):
        mask = Mask.from_dict(item["mask"])
        return mask if mask.area else None
    return None


def _from_crop(text: str, item: Detection, size: Size) -> Mask | None:
    """FastDeploy's mask is JSON text that lists the pixels of the box."""
    with suppress(*MISFIT):
        crop = json.loads(text)
        left, top = (math.floor(value + 0.5) for value in item.box[:2])
        return Mask.from_array(np.reshape(crop["data"], crop["shape"]), size, top, left)
    return None


def _from_tensors(scene: Scene, by_hand: bool) -> list[Detection] | None:
    def output(pattern: str) -> Array | None:
        named = (array for name, array in scene.numeric() if re.search(pattern, name.lower()))
        return next(named, None)

    boxes, scores, ids = output("box"), output("score|conf"), output("class|label")
    if boxes is None and by_hand:
        boxes = next((array for _, array in scene.numeric() if array.shape[-1:] == (4,)), None)
    if boxes is None or boxes.shape[-1] != 4 or (scores is None and not by_hand):
        return None
    boxes = boxes.reshape(-1, 4)
    if t.DETECTION_BOXES.name in scene.outputs:  # SSD's are ymin, xmin, ymax, xmax, from 0 to 1.
        if scene.picture is None:
            return None
        height, width = scene.picture.shape[:2]
        boxes = boxes[:, [1, 0, 3, 2]] * [width, height, width, height]
    scores = np.ones(len(boxes)) if scores is None else scores
    ids = np.zeros(len(boxes)) if ids is None else ids
    count = output("^num_det|^count$")
    found = _named(scene, ids.ravel(), scores.ravel(), boxes)
    return found if count is None else found[: int(count.flat[0])]


def _named(
    scene: Scene, ids: Iterable[float], scores: Iterable[float], boxes: Iterable[Iterable[float]]
) -> list[Detection]:
    rows = zip(ids, scores, boxes, strict=True)
    return [_detection(scene.name(int(row[0])), *row) for row in rows]


def _detection(
    label: object, class_id: float, score: float, box: Iterable[float], mask: Mask | None = None
) -> Detection:
    x1, y1, x2, y2 = map(float, box)
    corners = (min(x1, x2), min(y1, y2), max(x1, x2), max(y1, y2))
    return Detection(str(label), int(class_id), float(score), corners, mask)


def _annotated(pixels: Array, found: list[Detection]) -> Html:
    shown = for_display(pixels)
    height, width = shown.shape[:2]
    scale = np.tile([width / pixels.shape[1], height / pixels.shape[0]], 2)
    scaled = [
        replace(item, box=tuple(np.clip(scale * item.box, 0, [width - 1, height - 1] * 2)))
        for item in found
    ]
    drawn = picture(outlined(shown, scaled), f"The picture with {len(found)} boxes")
    rows = _caption_rows(scaled, _PHONE_WIDTH / width)
    captions = [_caption(item, row, width, height) for item, row in zip(scaled, rows, strict=True)]
    return tag("figure", drawn, *reversed(captions))  # The first is on top.


def _caption_rows(found: list[Detection], scale: float) -> Iterator[int]:
    """How many rows each caption moves down its box on a phone, to clear those before it."""
    taken: list[tuple[float, float, float]] = []  # Left and right in pixels, and top in rows.
    for item in found:
        x1, y1, _, y2 = (value * scale for value in item.box)
        length = len(caption(item)) * _LETTER_WIDTH
        left = min(x1, _PHONE_WIDTH - length)
        top, bottom = max(y1 / _ROW_HEIGHT - 1, 0), y2 / _ROW_HEIGHT
        beside = [y for start, end, y in taken if start < left + length and left < end]
        rows = range(min(_MOST_ROWS, int(bottom - top)))
        row = next((row for row in rows if all(abs(top + row - y) > 0.9 for y in beside)), 0)
        taken.append((left, left + length, top + row))
        yield row


def _caption(item: Detection, row: int, width: int, height: int) -> Html:
    """Text over the picture, not in it, so that it keeps its size on a small screen."""
    place = f"--x:{item.box[0] / width:.2%};--y:{item.box[1] / height:.2%};--row:{row}"
    text = tag("span", caption(item), style=tint(item.class_id))
    return tag("div", text, class_="box-caption", style=place)


def _row(item: Detection, attributes: Iterable[str]) -> list[object]:
    corners = (f"{value:.0f}" for value in item.box)
    label = joined([swatch(item.class_id), item.label])
    return [label, f"{item.score:.3f}", *corners, *map(item.attribute_text, attributes)]
