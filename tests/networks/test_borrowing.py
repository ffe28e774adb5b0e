import pytest

from tritonpipe.networks import borrowing
from tritonpipe.networks.borrowing import Borrowing


@pytest.fixture
def instance(tmp_path):
    """Its passes call what they are given, and say how they ran."""
    return lambda: Borrowing(
        lambda work: ("one_core", work()), lambda work: ("all_cores", work()), tmp_path
    )


def nothing():
    return None


def test_instances_that_take_turns_borrow_and_those_that_overlap_pause(instance, monkeypatch):
    first, second = instance(), instance()
    monkeypatch.setattr(borrowing, "monotonic", lambda: 0)
    assert [each(nothing)[0] for each in (first, second) * 2] == ["all_cores"] * 4
    assert first(lambda: second(nothing)[0]) == ("all_cores", "one_core")
    assert second(nothing)[0] == "one_core"
    monkeypatch.setattr(borrowing, "monotonic", lambda: 1)
    assert second(nothing)[0] == "all_cores"


def test_a_failed_pass_does_not_count_as_work_for_ever(instance):
    first, second = instance(), instance()
    with pytest.raises(ZeroDivisionError):
        first(lambda: 1 / 0)
    assert second(nothing)[0] == "all_cores"
