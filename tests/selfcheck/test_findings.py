"""selfcheck's comparison must be able to fail."""

import pytest

from tritonpipe.selfcheck.findings import ScoredItem, difference
from tritonpipe.selfcheck.network_check import TOLERANCE

CAT = ScoredItem("cat", 0.9, (0.1, 0.1, 0.5, 0.5))
DOG = ScoredItem("dog", 0.8, (0.5, 0.5, 0.9, 0.9))


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ([], [], 0),
        ([CAT, DOG], [DOG, CAT], 0),
        ([CAT], [CAT._replace(score=0.8)], 0.1),
        ([CAT], [CAT._replace(box=(0.1, 0.3, 0.5, 0.5))], 0.2),
        ([CAT], [CAT._replace(name="dog")], 0.9 - 0.25),
        ([CAT], [], 0.9 - 0.25),
        ([CAT, DOG, DOG], [CAT._replace(name="cow"), DOG, DOG], 0.9 - 0.25),
        ([CAT._replace(score=0.26)], [], 0.01),
        ([ScoredItem("PER 0:5", 0.2)], [ScoredItem("PER 0:4", 0.2)], 0.2),
    ],
)
def test_the_difference_is_that_of_scores_and_edges(first, second, expected):
    assert difference(first, second) == difference(second, first) == pytest.approx(expected)


def test_one_inputs_answer_does_not_pass_for_anothers(small):
    specimen, _ = small
    first, second = map(specimen.reference, specimen.items()[:2])
    assert difference(first, second) > TOLERANCE
