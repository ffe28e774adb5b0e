"""From a network's raw outputs to each picture's four SSD layers, and what its masks need."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from tritonpipe.contract.tensors import Array
from tritonpipe.models.card import DetectorCard
from tritonpipe.networks import heads
from tritonpipe.networks.candidates import Candidates, HeadContext
from tritonpipe.networks.image_runner import ForwardPass
from tritonpipe.networks.outputs import require_finite
from tritonpipe.networks.top_k import TopK, top_k_on_device, top_k_on_host
from tritonpipe.vision.framing import Placement
from tritonpipe.vision.ssd import Layers

_MAX_CANDIDATES = 3000


@dataclass(frozen=True)
class Segments:
    """One picture's candidates from a segmentation export."""

    layers: Layers
    coefficients: Array
    """[N,K], a row for each row of `layers`. A mask is where `coefficients @ prototypes` is > 0."""
    prototypes: Tensor
    """[K,h,w] in FP32, on the network's device. They cover the whole canvas."""
    placement: Placement


class HeadDecoder:
    """Runs a family's head on the outputs of a pass, and keeps the candidates worth sending."""

    def __init__(self, card: DetectorCard, label_count: int | None, cap: int | None) -> None:
        self._decode = getattr(heads, card.family.decoder)
        self._card, self._family, self._outputs = card, card.family, card.outputs
        self._label_count = label_count
        per_class = card.family.per_class
        self._top_k = TopK(per_class or cap or _MAX_CANDIDATES, bool(per_class))
        # A family with a cap for each class needs no other.
        self._cap = cap if per_class else self._top_k.count

    @torch.inference_mode()
    def layers(self, forward_pass: ForwardPass, thresholds: Sequence[float]) -> list[Layers]:
        """Each picture's layers. Of a dense head, only the best pairs that reach the threshold."""
        found = self._candidates(forward_pass)
        tables = zip(self._tables(found, thresholds), forward_pass.placements, strict=True)
        return [_picture_layers(table, placement, found.logits) for table, placement in tables]

    @torch.inference_mode()
    def segments(self, forward_pass: ForwardPass, thresholds: Sequence[float]) -> list[Segments]:
        """Each picture's layers as `layers` gives them, with the makings of their masks."""
        tables = self._tables(self._candidates(forward_pass), thresholds)
        pictures = zip(tables, self._prototypes(forward_pass), forward_pass.placements, strict=True)
        return [
            Segments(_picture_layers(table, placement, False), table[6:].T, maps.float(), placement)
            for table, maps, placement in pictures
        ]

    @torch.inference_mode()
    def check_outputs(self, forward_pass: ForwardPass) -> None:
        """Raise on NaN. Call this before `layers`, which drops NaN and may change the outputs."""
        names = (*self._outputs, self._card.prototypes)
        outputs = {name: forward_pass.outputs[name] for name in names if name}
        if self._family.head == "tf-ssd":
            heads.check_tf_ssd(outputs)
        else:
            require_finite(outputs, logits=self._outputs[:1] if self._family.logits else ())

    @torch.inference_mode()
    def scores(self, forward_pass: ForwardPass) -> Array:
        """Every candidate's score, flat, with no threshold. Padding is left out."""
        found = self._candidates(forward_pass)
        scores = found.scores.sigmoid() if found.logits else found.scores
        real = scores.isfinite()
        if found.classes is not None:
            real &= found.classes >= 0
        return scores[real].cpu().numpy()

    def _candidates(self, forward_pass: ForwardPass) -> Candidates:
        canvas = forward_pass.placements[0].canvas
        context = HeadContext(canvas, self._label_count, self._card.class_count)
        outputs = [forward_pass.outputs[name].float() for name in self._outputs]
        coefficients = None
        if self._card.prototypes:
            count = self._prototypes(forward_pass).shape[1]
            by_column = self._family.by_column
            outputs[0], coefficients = outputs[0].tensor_split([-count], dim=1 if by_column else 2)
            coefficients = coefficients.mT if by_column else coefficients
        found: Candidates = self._decode(context, *outputs)
        boxes = _in_pixels(context, found) if self._card.fractions else found.boxes_xyxy
        return replace(found, boxes_xyxy=boxes, coefficients=coefficients)

    def _prototypes(self, forward_pass: ForwardPass) -> Tensor:
        """[B,K,h,w]."""
        maps = forward_pass.outputs[self._card.prototypes or ""]
        return maps.permute(0, 3, 1, 2) if self._card.prototypes_last else maps

    def _tables(self, found: Candidates, thresholds: Sequence[float]) -> Iterator[Array]:
        """Each picture's best pairs, in the form that `networks.top_k` describes."""
        lowest = [_raw_threshold(found, threshold) for threshold in thresholds]
        select = top_k_on_host if found.scores.is_cpu else top_k_on_device
        for table in select(found, lowest, self._top_k):
            if self._cap and table.shape[1] > self._cap:
                table = table.take(_best(table[0], self._cap), axis=1)
            yield table


def _in_pixels(context: HeadContext, found: Candidates) -> Tensor:
    """The boxes of a network whose trial run gave fractions, or final rows with no box at all.

    Exporters differ in the unit of final rows and don't state it, so each picture's are checked.
    """
    boxes, scaled = found.boxes_xyxy, context.to_pixels(found.boxes_xyxy)
    if found.dense:
        return scaled
    return scaled.where(boxes.amax((1, 2), keepdim=True) <= heads.FARTHEST_BOX_EDGE, boxes)


def _picture_layers(table: Array, placement: Placement, logits: bool) -> Layers:
    x1, y1, x2, y2 = placement.to_picture(table[2:6].T).T
    boxes = np.stack([y1, x1, y2, x2], axis=1, dtype=np.float32)
    scores = 1 / (1 + np.exp(-table[0])) if logits else table[0]
    return Layers(len(boxes), scores, table[1], boxes)


def _raw_threshold(found: Candidates, threshold: float) -> float:
    """A threshold on probabilities, in the units of the candidates' scores."""
    if not found.dense:
        return -math.inf
    if not found.logits:
        return threshold
    # A hair lower, for a score that reaches the threshold only once it is rounded to FP32.
    score = max(threshold * (1 - 1e-6), 1e-38)
    return math.log(score / (1 - score))


def _best(scores: Array, count: int) -> Array:
    """The indices of the `count` best scores, unsorted. Of equal scores, the first ones."""
    last = np.partition(scores, -count)[-count]
    return np.concatenate([np.flatnonzero(scores > last), np.flatnonzero(scores == last)])[:count]
