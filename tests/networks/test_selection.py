from types import SimpleNamespace

import pytest
import torch

from tritonpipe.models.families import SSD_TENSORFLOW
from tritonpipe.networks.runner import Pass
from tritonpipe.networks.selection import Head
from tritonpipe.vision.framing import Size


@pytest.mark.parametrize("classes", [90, 31])
@pytest.mark.parametrize("cap", [1, 200, 3000])
def test_a_dense_head_passes_on_exactly_the_best_pairs(classes, cap):
    torch.manual_seed(0)
    logits = torch.randn(3, 1917, classes + 1)
    logits[0, :150, 1] += 5  # With 31 classes, a sample that steps by 31 sees only these.
    logits[1, 5] = torch.nan
    outputs = {"logits": logits, "offsets": torch.zeros(3, 1917, 4)}
    card = SimpleNamespace(family=SSD_TENSORFLOW, outputs=tuple(outputs))
    done = Pass([0, 1, 2], [SSD_TENSORFLOW.framing.place(Size(9, 9))] * 3, outputs)
    thresholds = [0, 0.5, 0.97]
    found = Head(card, None, cap).layers(done, thresholds)
    for layers, scores, lowest in zip(found, logits[..., 1:].sigmoid(), thresholds, strict=True):
        expected = sorted(scores[scores >= lowest].tolist())[-cap:]
        assert sorted(layers.scores) == pytest.approx(expected)
