import itertools
import threading

import pytest

from tritonpipe.client.ordering import in_order


def test_calls_overlap_and_results_keep_their_order():
    together = threading.Barrier(4, timeout=10)

    def work(item):
        together.wait()
        return item

    assert list(in_order(work, range(40), in_flight=4)) == list(range(40))


def test_endless_input_is_read_only_a_little_ahead():
    numbers = itertools.count()
    assert list(itertools.islice(in_order(str, numbers, 4), 3)) == ["0", "1", "2"]
    assert next(numbers) < 16


def test_a_result_comes_out_while_the_next_item_is_awaited():
    answered = threading.Event()

    def conversation():
        yield "first"
        yield "second" if answered.wait(10) else "never answered"

    results = in_order(str, conversation(), 4)
    assert next(results) == "first"
    answered.set()
    assert list(results) == ["second"]


def test_an_error_in_the_input_comes_after_the_results_before_it():
    results = in_order(str, (1 // n for n in (1, 0)), 4)
    assert next(results) == "1"
    with pytest.raises(ZeroDivisionError):
        next(results)
