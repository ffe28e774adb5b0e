"""From a network's raw outputs to each picture's four SSD layers."""

from collections.abc import Sequence
from importlib import import_module

import numpy as np
import torch
from torch import Tensor

from tritonpipe.contract.tensors import Array
from tritonpipe.models.card import DetectorCard
from tritonpipe.networks.heads.candidates import Candidates, Setup
from tritonpipe.networks.runner import Pass
from tritonpipe.vision.framing import Placement
from tritonpipe.vision.ssd import Layers

_MAX_CANDIDATES = 3000
_SAMPLE_STEP = 31


class Head:
    def __init__(self, card: DetectorCard, label_count: int | None, cap: int | None) -> None:
        self._decode = import_module(f"tritonpipe.networks.heads.{card.family.decoder}").decode
        self._outputs = card.outputs
        self._label_count = label_count
        self._per_class = card.family.per_class
        # A family with a cap for each class needs no other.
        self._cap = cap or (None if self._per_class else _MAX_CANDIDATES)

    @torch.inference_mode()
    def layers(self, done: Pass, thresholds: Sequence[float]) -> list[Layers]:
        """A dense head keeps each picture's pairs from its threshold up, and the best if many."""
        canvas = done.placements[0].canvas
        outputs = (done.outputs[name].float() for name in self._outputs)
        found: Candidates = self._decode(Setup(canvas, self._label_count), *outputs)

        scores = found.scores if found.classes is None else found.scores[..., None]
        lowest = scores.new_tensor(thresholds if found.dense else [-torch.inf])
        if self._cap and not self._per_class:
            lowest = lowest.maximum(_reached_by(scores.flatten(1), self._cap))
        keep = scores >= lowest[:, None, None]
        if self._per_class:
            keep = _best(keep, scores, self._per_class)

        picture, row, column = keep.nonzero(as_tuple=True)
        classes = (
            column + found.first_class if found.classes is None else found.classes[picture, row]
        )
        columns = torch.stack([picture.float(), scores[picture, row, column], classes.float()], 1)
        table = torch.cat([columns, found.boxes_xyxy[picture, row]], dim=1).cpu().numpy()
        starts = np.searchsorted(table[:, 0], np.arange(1, len(thresholds)))
        return [
            self._picture_layers(rows, placement)
            for rows, placement in zip(np.split(table, starts), done.placements, strict=True)
        ]

    def _picture_layers(self, rows: Array, placement: Placement) -> Layers:
        """`rows` are `picture score class x1 y1 x2 y2`, in canvas pixels."""
        if self._cap and len(rows) > self._cap:
            rows = rows[np.argsort(-rows[:, 1], kind="stable")[: self._cap]]
        boxes = placement.to_picture(rows[:, 3:])[:, [1, 0, 3, 2]]
        return Layers(len(rows), rows[:, 1], rows[:, 2], boxes)


def _reached_by(scores: Tensor, count: int) -> Tensor:
    """For each row of [B,N], a score that `count` reach, and seldom many more.

    It is guessed from a sample and then checked, at a fraction of the cost of ranking them all.
    """
    sample, rank = scores[:, ::_SAMPLE_STEP], count * 5 // 4 // _SAMPLE_STEP + 8
    if rank >= sample.shape[1]:
        return scores.new_tensor(-torch.inf)
    guess = sample.topk(rank, sorted=False).values.amin(dim=1)
    return guess.where((scores >= guess[:, None]).sum(1, dtype=torch.int32) >= count, -torch.inf)


def _best(keep: Tensor, scores: Tensor, count: int) -> Tensor:
    """Narrow `keep` to the `count` best scores along dimension 1, and any that tie with those."""
    if keep.shape[1] <= count or keep.sum(dim=1).max() <= count:
        return keep
    best = scores.where(keep, -torch.inf).topk(count, dim=1, sorted=False).values
    return keep & (scores >= best.amin(dim=1, keepdim=True))
