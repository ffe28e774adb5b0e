"""From a network's raw outputs to each picture's four SSD layers."""

import math
from collections.abc import Sequence
from importlib import import_module

import numpy as np
import torch

from tritonpipe.contract.tensors import Array
from tritonpipe.models.card import DetectorCard
from tritonpipe.networks.finite import require_finite
from tritonpipe.networks.heads import tf_ssd
from tritonpipe.networks.heads.candidates import Candidates, Setup
from tritonpipe.networks.runner import Pass
from tritonpipe.networks.top_k import Quota, sift_on_device, sift_on_host
from tritonpipe.vision.framing import Placement
from tritonpipe.vision.ssd import Layers

_MAX_CANDIDATES = 3000


class Head:
    def __init__(self, card: DetectorCard, label_count: int | None, cap: int | None) -> None:
        self._decode = import_module(f"tritonpipe.networks.heads.{card.family.decoder}").decode
        self._family, self._outputs = card.family, card.outputs
        self._label_count = label_count
        per_class = card.family.per_class
        self._quota = Quota(per_class or cap or _MAX_CANDIDATES, bool(per_class))
        # A family with a cap for each class needs no other.
        self._cap = cap if per_class else self._quota.count

    @torch.inference_mode()
    def layers(self, done: Pass, thresholds: Sequence[float]) -> list[Layers]:
        """A dense head keeps each picture's pairs from its threshold up, and the best if many."""
        found = self._candidates(done)
        floors = [_floor(found, threshold) for threshold in thresholds]
        sift = sift_on_host if found.scores.is_cpu else sift_on_device
        tables = zip(sift(found, floors, self._quota), done.placements, strict=True)
        return [self._picture_layers(table, placement, found.logits) for table, placement in tables]

    @torch.inference_mode()
    def check_outputs(self, done: Pass) -> None:
        """Call it before `layers`, which drops NaN and may write into the outputs."""
        outputs = {name: done.outputs[name] for name in self._outputs}
        if self._family.head == "tf-ssd":
            tf_ssd.check_layers(outputs)
        else:
            require_finite(outputs, logits=self._outputs[:1] if self._family.logits else ())

    @torch.inference_mode()
    def scores(self, done: Pass) -> Array:
        """Every candidate's score, flat, with no threshold. Padding is left out."""
        found = self._candidates(done)
        scores = found.scores.sigmoid() if found.logits else found.scores
        real = scores.isfinite()
        if found.classes is not None:
            real &= found.classes >= 0
        return scores[real].cpu().numpy()

    def _candidates(self, done: Pass) -> Candidates:
        setup = Setup(done.placements[0].canvas, self._label_count)
        outputs = (done.outputs[name].float() for name in self._outputs)
        found: Candidates = self._decode(setup, *outputs)
        return found

    def _picture_layers(self, table: Array, placement: Placement, logits: bool) -> Layers:
        if self._cap and table.shape[1] > self._cap:
            table = table.take(_best(table[0], self._cap), axis=1)
        x1, y1, x2, y2 = placement.to_picture(table[2:].T).T
        boxes = np.stack([y1, x1, y2, x2], axis=1, dtype=np.float32)
        scores = 1 / (1 + np.exp(-table[0])) if logits else table[0]
        return Layers(len(boxes), scores, table[1], boxes)


def _floor(found: Candidates, threshold: float) -> float:
    if not found.dense:
        return -math.inf
    if not found.logits:
        return threshold
    # A hair lower, for a score that reaches the threshold only once it is rounded to FP32.
    score = max(threshold * (1 - 1e-6), 1e-38)
    return math.log(score / (1 - score))


def _best(scores: Array, count: int) -> Array:
    """Where the `count` best are, with no sorting. Of equal ones, the first."""
    last = np.partition(scores, -count)[-count]
    return np.concatenate([np.flatnonzero(scores > last), np.flatnonzero(scores == last)])[:count]
