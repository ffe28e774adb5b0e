"""Keeps the best of a head's (box, class) pairs, on the device that holds them.

Both functions give a table for each picture, with the rows `score class x1 y1 x2 y2` and a column
for each pair, in the network's order. Any mask coefficients follow in further rows.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from tritonpipe.contract.tensors import Array
from tritonpipe.networks.candidates import Candidates

_SAMPLE_STEP = 61


@dataclass(frozen=True)
class TopK:
    """How many of a picture's best pairs are wanted. A few more may be returned."""

    count: int
    per_class: bool


def top_k_on_device(found: Candidates, thresholds: Sequence[float], top_k: TopK) -> list[Array]:
    """Select for a whole batch at once in torch, so that only what is kept leaves a GPU."""
    scores = found.scores if found.classes is None else found.scores[..., None]
    keep = scores >= scores.new_tensor(thresholds)[:, None, None]
    eligible = scores.where(keep, -torch.inf)
    eligible = eligible if top_k.per_class else eligible.flatten(1)[..., None]
    if eligible.shape[1] > top_k.count:
        best = eligible.topk(top_k.count, dim=1, sorted=False).values
        keep &= scores >= best.amin(1, keepdim=True)

    picture, row, column = keep.nonzero(as_tuple=True)
    classes = column + found.first_class if found.classes is None else found.classes[picture, row]
    labelled = torch.stack([picture.float(), scores[picture, row, column], classes.float()])
    table = torch.cat([labelled, *(part[picture, row].T for part in _per_box(found))]).cpu().numpy()
    return np.split(table[1:], table[0].searchsorted(np.arange(1, len(thresholds))), axis=1)


def top_k_on_host(found: Candidates, thresholds: Sequence[float], top_k: TopK) -> Iterator[Array]:
    """Select in numpy, which has vector code for booleans where torch has not."""
    all_scores, per_box = found.scores.numpy(), [part.numpy() for part in _per_box(found)]
    for picture, threshold in enumerate(np.array(thresholds, np.float32)):
        scores = all_scores[picture]
        pairs = (_best_of_each_class if top_k.per_class else _best)(scores, threshold, top_k.count)
        if found.classes is None:
            rows = pairs // scores.shape[1]
            classes = pairs - rows * scores.shape[1] + found.first_class
        else:
            rows, classes = pairs, found.classes.numpy()[picture, pairs]
        parts = (part[picture].T.take(rows, axis=1) for part in per_box)
        yield np.concatenate([[scores.take(pairs)], [classes], *parts], dtype=np.float32)


def _per_box(found: Candidates) -> list[Tensor]:
    return [part for part in (found.boxes_xyxy, found.coefficients) if part is not None]


def _best(scores: Array, threshold: np.float32, count: int) -> Array:
    """Of too many, the cut is guessed from a sample and then checked: ranking costs far more."""
    keep, rank = scores >= threshold, count * 5 // 4 // _SAMPLE_STEP + 8
    if np.count_nonzero(keep) > rank * _SAMPLE_STEP:
        guess = np.partition(scores.ravel()[::_SAMPLE_STEP], -rank)[-rank]
        if guess > threshold and len(pairs := np.flatnonzero(scores >= guess)) >= count:
            return pairs
    return np.flatnonzero(keep)


def _best_of_each_class(scores: Array, threshold: np.float32, count: int) -> Array:
    keep = scores >= threshold
    for column in np.flatnonzero(np.bincount(np.flatnonzero(keep) % scores.shape[1]) > count):
        eligible = scores[keep[:, column], column]
        keep[:, column] = scores[:, column] >= np.partition(eligible, -count)[-count]
    return np.flatnonzero(keep)
