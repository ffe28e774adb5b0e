import numpy as np
import pytest
import torch

from tritonpipe.models.card import DetectorCard
from tritonpipe.models.families import SSD_TENSORFLOW
from tritonpipe.networks import selection
from tritonpipe.networks.image_runner import ForwardPass
from tritonpipe.networks.top_k import top_k_on_device, top_k_on_host
from tritonpipe.vision.framing import Size


@pytest.fixture(params=[top_k_on_host, top_k_on_device])
def layers_of(request, monkeypatch):
    monkeypatch.setattr(selection, "top_k_on_host", request.param)

    def layers_of(logits, thresholds, cap=None):
        outputs = {"logits": logits.clone(), "offsets": torch.zeros(len(logits), 1917, 4)}
        card = DetectorCard(None, SSD_TENSORFLOW, tuple(outputs), None, None, 1, None)
        placements = [SSD_TENSORFLOW.framing.place(Size(9, 9))] * len(logits)
        forward_pass = ForwardPass(list(range(len(logits))), placements, outputs)
        return selection.HeadDecoder(card, None, cap).layers(forward_pass, thresholds)

    return layers_of


@pytest.mark.parametrize("classes", [90, 60])
@pytest.mark.parametrize("cap", [1, 200, 3000])
def test_a_dense_head_passes_on_exactly_the_best_pairs(layers_of, classes, cap):
    torch.manual_seed(0)
    logits = torch.randn(3, 1917, classes + 1)
    logits[0, :150, 1] += 5
    logits[1, 5] = torch.nan
    thresholds = [0, 0.5, 0.97]
    found = layers_of(logits, thresholds, cap)
    for layers, scores, lowest in zip(found, logits[..., 1:].sigmoid(), thresholds, strict=True):
        expected = sorted(scores[scores >= lowest].tolist())[-cap:]
        assert sorted(layers.scores) == pytest.approx(expected)


def test_the_background_is_never_passed_on(layers_of):
    logits = torch.zeros(1, 1917, 2)
    logits[..., 0] = 9
    [layers] = layers_of(logits, [0])
    assert (layers.count, set(layers.classes), set(layers.scores)) == (1917, {0}, {0.5})


def test_of_equal_scores_the_cap_keeps_the_first(layers_of):
    [layers] = layers_of(torch.zeros(1, 1917, 4), [0.1], cap=4)
    assert layers.classes.tolist() == [0, 1, 2, 0]


def test_a_score_that_was_returned_passes_as_its_own_threshold(layers_of):
    logits = torch.full((60, 1917, 2), -torch.inf)
    logits[:, 7, 1] = torch.from_numpy(np.linspace(-30, 30, 60))
    scores = [float(layers.scores[0]) for layers in layers_of(logits, [0] * 60)]
    assert scores[-1] == 1
    assert [layers.count for layers in layers_of(logits, scores)] == [1] * 60
