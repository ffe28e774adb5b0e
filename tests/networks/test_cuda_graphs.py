import pytest
import torch

from tests.support.gpu import needs_gpu
from tests.support.recorder import Recorder
from tritonpipe.networks.engines.cuda_graphs import GraphedForward, _CudaRecorder


def double(values):
    return {"out": values * 2}


def test_calls_use_the_graphs_of_load_time_and_capture_no_more():
    recorder = Recorder()
    graphed = GraphedForward(double, recorder)
    graphed.capture(torch.ones(1, 3), max_batch=6)
    assert graphed.count == recorder.count == len((1, 2, 4, 6))

    batches = [torch.rand(rows, width) for width in (3, 5) for rows in (1, 2, 3, 4, 8, 5, 7, 3)]
    results = [graphed(batch)["out"] for batch in batches]
    assert all(torch.equal(out, batch * 2) for out, batch in zip(results, batches, strict=True))
    assert recorder.count == 4


def test_a_pass_that_cannot_be_recorded_still_runs():
    def refuse(run):
        raise RuntimeError("operation not permitted when stream is capturing")

    graphed = GraphedForward(double, refuse)
    graphed.capture(torch.ones(1, 1), max_batch=4)
    assert graphed.count == 0
    assert graphed(torch.ones(3, 1))["out"].tolist() == [[2]] * 3


def test_batches_that_fit_in_memory_are_captured_though_larger_ones_do_not():
    def two_at_most(values):
        if len(values) > 2:
            raise torch.OutOfMemoryError
        return double(values)

    graphed = GraphedForward(two_at_most, Recorder())
    graphed.capture(torch.ones(1, 1), max_batch=8)
    assert graphed.count == 2


@needs_gpu
def test_real_cuda_graphs_give_each_call_its_own_answer():
    graphed = GraphedForward(double, _CudaRecorder())
    graphed.capture(torch.ones(1, 4, device="cuda"), max_batch=4)
    batches = [torch.rand(rows, 4, device="cuda") for rows in (3, 4, 1, 3)]
    results = [graphed(batch)["out"] for batch in batches]
    assert graphed.count == 3
    assert all(torch.equal(out, batch * 2) for out, batch in zip(results, batches, strict=True))


@needs_gpu
@pytest.mark.parametrize(
    "uncapturable",
    [
        lambda values: {"out": values * values.max().item() * 2},
        lambda values: {"out": values * torch.tensor(2.0).to(values.device)},
        lambda values: {"out": values[values > 0].view(-1, 4) * 2},
    ],
    ids=["reads a value", "copies from the host", "has a shape that depends on values"],
)
def test_the_gpu_still_works_after_a_capture_has_failed(uncapturable):
    ones = torch.ones(2, 4, device="cuda")
    graphed = GraphedForward(uncapturable, _CudaRecorder())
    graphed.capture(ones[:1], max_batch=2)
    assert graphed.count == 0
    assert graphed(ones)["out"].tolist() == [[2] * 4] * 2
