import asyncio
import itertools
import threading
from contextlib import aclosing

import pytest

from tritonpipe.client.ordering import in_order, in_order_async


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


def test_async_results_keep_their_order_and_closing_cancels_the_rest():
    running, most = set(), 0

    async def work(item):
        nonlocal most
        running.add(item)
        most = max(most, len(running))
        try:
            await asyncio.sleep(0.01 * (3 - item) if item < 3 else 60)
            return item
        finally:
            running.remove(item)

    async def main():
        async with aclosing(in_order_async(work, itertools.count(), 3)) as results:
            assert [await anext(results) for _ in range(3)] == [0, 1, 2]
        assert (running, most) == (set(), 3)

    asyncio.run(main())
