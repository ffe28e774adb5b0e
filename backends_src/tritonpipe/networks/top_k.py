"""Finds the few (box, class) pairs that matter among a head's many, where they are.

Both ways give a table for each picture, with the rows `score class x1 y1 x2 y2` and a column for
each pair, in the network's order.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from tritonpipe.contract.tensors import Array
from tritonpipe.networks.heads.candidates import Candidates

_SAMPLE_STEP = 61


@dataclass(frozen=True)
class Quota:
    """How many of a picture's best pairs are wanted. Sifting may leave a few more."""

    count: int
    per_class: bool


def sift_on_device(found: Candidates, floors: Sequence[float], quota: Quota) -> list[Array]:
    """A whole batch at once, so that only what is kept leaves a GPU."""
    scores = found.scores if found.classes is None else found.scores[..., None]
    keep = scores >= scores.new_tensor(floors)[:, None, None]
    rivals = scores.where(keep, -torch.inf)
    rivals = rivals if quota.per_class else rivals.flatten(1)[..., None]
    if rivals.shape[1] > quota.count:
        keep &= scores >= rivals.topk(quota.count, dim=1, sorted=False).values.amin(1, keepdim=True)

    picture, row, column = keep.nonzero(as_tuple=True)
    classes = column + found.first_class if found.classes is None else found.classes[picture, row]
    labelled = torch.stack([picture.float(), scores[picture, row, column], classes.float()])
    table = torch.cat([labelled, found.boxes_xyxy[picture, row].T]).cpu().numpy()
    return np.split(table[1:], table[0].searchsorted(np.arange(1, len(floors))), axis=1)


def sift_on_host(found: Candidates, floors: Sequence[float], quota: Quota) -> Iterator[Array]:
    """In numpy, which has vector code for booleans where torch has not."""
    all_scores, all_boxes = found.scores.numpy(), found.boxes_xyxy.numpy()
    for picture, floor in enumerate(np.array(floors, np.float32)):
        scores = all_scores[picture]
        pairs = (_best_of_each_class if quota.per_class else _best)(scores, floor, quota.count)
        if found.classes is None:
            rows = pairs // scores.shape[1]
            classes = pairs - rows * scores.shape[1] + found.first_class
        else:
            rows, classes = pairs, found.classes.numpy()[picture, pairs]
        boxes = all_boxes[picture].T.take(rows, axis=1)
        yield np.concatenate([[scores.take(pairs)], [classes], boxes], dtype=np.float32)


def _best(scores: Array, floor: np.float32, count: int) -> Array:
    """Of too many, the cut is guessed from a sample and then checked: ranking costs far more."""
    keep, rank = scores >= floor, count * 5 // 4 // _SAMPLE_STEP + 8
    if np.count_nonzero(keep) > rank * _SAMPLE_STEP:
        guess = np.partition(scores.ravel()[::_SAMPLE_STEP], -rank)[-rank]
        if guess > floor and len(pairs := np.flatnonzero(scores >= guess)) >= count:
            return pairs
    return np.flatnonzero(keep)


def _best_of_each_class(scores: Array, floor: np.float32, count: int) -> Array:
    keep = scores >= floor
    for column in np.flatnonzero(np.bincount(np.flatnonzero(keep) % scores.shape[1]) > count):
        rivals = scores[keep[:, column], column]
        keep[:, column] = scores[:, column] >= np.partition(rivals, -count)[-count]
    return np.flatnonzero(keep)
