import pytest
import torch

from tests.support.recorder import Recorder
from tritonpipe.networks.graphs import Graphed, recorder_for


def double(values):
    return {"out": values * 2}


def test_batches_share_a_graph_for_each_power_of_two_and_shape():
    recorder = Recorder()
    graphed = Graphed(double, recorder)
    batches = [torch.rand(rows, width) for width in (3, 5) for rows in (1, 2, 3, 4, 8, 5, 7, 3)]
    results = [graphed(batch)["out"] for batch in batches]
    assert all(torch.equal(out, batch * 2) for out, batch in zip(results, batches, strict=True))
    assert recorder.count == 8


def test_a_pass_that_cannot_be_recorded_still_runs():
    def refuse(run):
        raise RuntimeError("operation not permitted when stream is capturing")

    assert Graphed(double, refuse)(torch.ones(3, 1))["out"].tolist() == [[2]] * 3


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_real_cuda_graphs_give_each_call_its_own_answer():
    graphed = Graphed(double, recorder_for(torch.device("cuda")))
    batches = [torch.rand(rows, 4, device="cuda") for rows in (3, 4, 1, 3)]
    results = [graphed(batch)["out"] for batch in batches]
    assert all(torch.equal(out, batch * 2) for out, batch in zip(results, batches, strict=True))
