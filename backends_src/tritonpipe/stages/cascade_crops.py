"""A picture and its detections in; the chosen ones out, as the input of a second network."""

import json
import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from tritonpipe.contract import tensors as t
from tritonpipe.contract.results import Detections
from tritonpipe.contract.settings import CascadeCropSettings, CropRule
from tritonpipe.errors import InvalidInput, blame
from tritonpipe.models.crop_classes import CropClasses
from tritonpipe.models.image_models import describe_image_model
from tritonpipe.stages.rows import read_detections, text_column
from tritonpipe.stages.stage import Context, Reply, Request, SimpleStage
from tritonpipe.stages.step_pictures import Pictures
from tritonpipe.tasks.detection import SOURCE_SIZE
from tritonpipe.vision.center_crop import CenterCrop
from tritonpipe.vision.crops import Choice, choose, window
from tritonpipe.vision.framing import Picture, Size

# The pixels that are decoded, read and written in about half a second.
_HEAVY_PIXELS = 50_000_000

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Entry:
    """One entry of `crops`."""

    name: str
    rule: CropRule
    class_ids: frozenset[int]
    crop: CenterCrop


class CascadeCrops(SimpleStage):
    def __init__(self, context: Context) -> None:
        settings = self._settings = CascadeCropSettings.from_parameters(context.parameters)
        classes = CropClasses(settings, context.models_root, context.folder)
        named = (name for rule in settings.crops.values() for name in rule.classes)
        if classes.assumes_coco and not all(map(str.isdigit, named)):
            log.warning(
                "warning: the detector has 80 classes and no labels, so the classes of `crops` are "
                "taken as COCO's; set `labels: coco80` to say so"
            )
        self._entries = []
        for name, rule in settings.crops.items():
            with blame(f"crops.{name}"):
                ids = classes.ids(rule.classes)
                crop = describe_image_model(rule.network, context.models_root).crop
            self._entries.append(_Entry(name, rule, ids, crop))
        cv2.setNumThreads(1)

    def answer(self, request: Request) -> Reply:
        pictures, results = Pictures(request, self._settings), read_detections(request)
        if t.PIXELS in request:
            _check_full_size(Size(*request[t.PIXELS].shape[1:3]), results)
        choices = [
            {e.name: choose(result.detections, e.rule, e.class_ids) for e in self._entries}
            for result in results
        ]
        counts = {e.name: sum(len(c[e.name].indices) for c in choices) for e in self._entries}
        output_pixels = sum(counts[entry.name] * entry.crop.size.area for entry in self._entries)
        if output_pixels * 3 > (limit := self._settings.max_crop_bytes):
            raise InvalidInput(
                f"the request's {sum(counts.values())} crops take {output_pixels * 3} bytes; the "
                f"limit is {limit}; send fewer pictures at once, or set max_crops or max_crop_bytes"
            )
        effort = output_pixels + sum(map(self._input_pixels, results, choices))
        request.defer_if(effort > _HEAVY_PIXELS)

        stacks = {e.name: _Stack(counts[e.name], e.crop.size, len(results)) for e in self._entries}
        for item, (result, chosen) in enumerate(zip(results, choices, strict=True)):
            if any(choice.indices for choice in chosen.values()):
                with blame(f"{t.IMAGE.name}[{item}]"):
                    self._cut(pictures.pixels(item), result, chosen, stacks)
        reply = {t.CHOSEN.name: text_column(map(json.dumps, choices))}
        for name, stack in stacks.items():
            reply[t.for_entry(t.CROP, name).name] = stack.rows
            reply[t.for_entry(t.CROP_COUNT, name).name] = stack.counts
        return reply

    def _input_pixels(self, result: Detections, chosen: dict[str, Choice]) -> int:
        """Those of the picture and of its windows, if anything is cut from it."""
        size = Size(result.height, result.width)
        areas = [
            math.prod(span.stop - span.start for span in window(box, entry.rule.margin, size))
            for entry in self._entries
            for box in (result.detections[index].box for index in chosen[entry.name].indices)
        ]
        return size.area + sum(areas) if areas else 0

    def _cut(
        self,
        pixels: t.Array,
        result: Detections,
        chosen: dict[str, Choice],
        stacks: "dict[str, _Stack]",
    ) -> None:
        _check_full_size(size := Size(*pixels.shape[:2]), [result])
        for entry in self._entries:
            for index in chosen[entry.name].indices:
                part = pixels[window(result.detections[index].box, entry.rule.margin, size)]
                stacks[entry.name].append(entry.crop.apply(Picture(part, Size(*part.shape[:2]))))


class _Stack:
    """All the crops of a request for one network, laid out as `CROP_COUNT` describes."""

    def __init__(self, count: int, size: Size, items: int) -> None:
        each = math.ceil(count / items)
        self._crops, self._filled = np.zeros((items * each, *size, 3), np.uint8), 0
        self.rows = self._crops.reshape(items, each * size.height, size.width, 3)
        self.counts = np.clip(count - each * np.arange(items), 0, each).astype(np.int32)[:, None]

    def append(self, crop: t.Array) -> None:
        self._crops[self._filled] = crop
        self._filled += 1


def _check_full_size(size: Size, results: Sequence[Detections]) -> None:
    for result in results:
        if (full := Size(result.height, result.width)) != size:
            raise InvalidInput(
                f"crops are cut at full resolution, but the picture has {size} pixels of {full}; "
                f"send it whole, without {SOURCE_SIZE}"
            )
