"""From a network's raw outputs to each picture's four SSD layers."""

import math
from collections.abc import Sequence

import numpy as np
import torch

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


class HeadDecoder:
    """Runs a family's head on the outputs of a pass, and keeps the candidates worth sending."""

    def __init__(self, card: DetectorCard, label_count: int | None, cap: int | None) -> None:
        self._decode = getattr(heads, card.family.decoder)
        self._family, self._outputs = card.family, card.outputs
        self._label_count = label_count
        per_class = card.family.per_class
        self._top_k = TopK(per_class or cap or _MAX_CANDIDATES, bool(per_class))
        # A family with a cap for each class needs no other.
        self._cap = cap if per_class else self._top_k.count

    @torch.inference_mode()
    def layers(self, forward_pass: ForwardPass, thresholds: Sequence[float]) -> list[Layers]:
        """Each picture's layers. Of a dense head, only the best pairs that reach the threshold."""
        found = self._candidates(forward_pass)
        lowest = [_raw_threshold(found, threshold) for threshold in thresholds]
        select = top_k_on_host if found.scores.is_cpu else top_k_on_device
        tables = zip(select(found, lowest, self._top_k), forward_pass.placements, strict=True)
        return [self._picture_layers(table, placement, found.logits) for table, placement in tables]

    @torch.inference_mode()
    def check_outputs(self, forward_pass: ForwardPass) -> None:
        """Raise on NaN. Call this before `layers`, which drops NaN and may change the outputs."""
        outputs = {name: forward_pass.outputs[name] for name in self._outputs}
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
        context = HeadContext(forward_pass.placements[0].canvas, self._label_count)
        outputs = (forward_pass.outputs[name].float() for name in self._outputs)
        found: Candidates = self._decode(context, *outputs)
        return found

    def _picture_layers(self, table: Array, placement: Placement, logits: bool) -> Layers:
        if self._cap and table.shape[1] > self._cap:
            table = table.take(_best(table[0], self._cap), axis=1)
        x1, y1, x2, y2 = placement.to_picture(table[2:].T).T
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
