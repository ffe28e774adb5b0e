"""Both ways are checked against a ranking in plain Python. The GPU's way runs on the CPU here."""

import pytest
import torch

from tritonpipe.networks.candidates import Candidates
from tritonpipe.networks.top_k import TopK, top_k_on_device, top_k_on_host

pytestmark = pytest.mark.parametrize("select", [top_k_on_host, top_k_on_device])

FLOORS = [0, 0.75, 2]
BOXES = torch.arange(3 * 500 * 4.0).view(3, 500, 4)


def rand(*shape):
    return torch.rand(shape, generator=torch.Generator().manual_seed(0))


def columns(table):
    return set(map(tuple, table.T.tolist()))


def ranked(picture, scores, classes):
    """One score and one class for each box."""
    rows = zip(scores.tolist(), classes, BOXES[picture].tolist(), strict=True)
    kept = [(score, label, *box) for score, label, box in rows if score >= FLOORS[picture]]
    return sorted(kept, reverse=True)


def test_each_class_keeps_its_own_best(select):
    scores = rand(3, 500, 4) * torch.tensor([1, 0.76, 0.1, 1])
    scores[:, 3] = torch.nan
    tables = select(Candidates(BOXES, scores, first_class=5), FLOORS, TopK(20, per_class=True))
    for picture, table in zip(range(3), tables, strict=True):
        best = [ranked(picture, scores[picture, :, c], [5 + c] * 500)[:20] for c in range(4)]
        assert columns(table) == set().union(*best)


@pytest.mark.parametrize("count", [1, 100, 900])
@pytest.mark.parametrize("lure", [0, 1])
def test_the_best_are_among_what_is_left_even_if_a_sample_misleads(select, count, lure):
    scores, classes = rand(3, 500), torch.arange(1500).view(3, 500) % 7
    scores[:2, ::61] += lure
    tables = select(Candidates(BOXES, scores, classes), FLOORS, TopK(count, per_class=False))
    for picture, table in zip(range(3), tables, strict=True):
        reaching = ranked(picture, scores[picture], classes[picture].tolist())
        assert set(reaching[:count]) <= columns(table) <= set(reaching)
