import numpy as np

from tritonpipe.contract.tensors import Tensor
from tritonpipe.errors import InvalidInput, ModelError
from tritonpipe.stages.stage import Request, Stage, execute

OUT = Tensor("out", "INT64", (1,))


class Doubler(Stage):
    """Refuses -1, crashes on any batch with 13 or more than four jobs, and forgets 7's output."""

    def __init__(self):
        self.batches = []

    def prepare(self, request):
        if request.inputs["in"] == -1:
            raise InvalidInput("negative")
        return request.inputs["in"]

    def run(self, jobs):
        if 13 in jobs or len(jobs) > 4:
            raise MemoryError("too much")
        self.batches.append(jobs)
        return [{} if job == 7 else {"out": np.array([[2 * job]])} for job in jobs]


def outcomes(stage, *numbers):
    results = execute(stage, [Request({"in": number}) for number in numbers], [OUT])
    return [result["out"].item() if isinstance(result, dict) else result for result in results]


def test_requests_share_one_run_and_a_refused_one_stays_out():
    stage = Doubler()
    first, refused, last = outcomes(stage, 1, -1, 3)
    assert (first, type(refused), last, stage.batches) == (2, InvalidInput, 6, [[1, 3]])


def test_a_crash_fails_only_the_request_that_causes_it():
    first, crashed, last = outcomes(Doubler(), 1, 13, 3)
    assert (first, str(crashed), last) == (2, "MemoryError: too much", 6)


def test_a_batch_too_big_for_the_memory_is_split():
    assert outcomes(Doubler(), *range(20, 30)) == list(range(40, 60, 2))


def test_a_missing_output_is_an_error_and_not_a_hang():
    missing, fine = outcomes(Doubler(), 7, 1)
    assert (type(missing), fine) == (ModelError, 2)
    assert "output out is declared but was not produced" in str(missing)
