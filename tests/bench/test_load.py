import threading
import time

import pytest

from tritonpipe.bench.load import Timing, at_rate, with_clients
from tritonpipe.errors import Unavailable


def test_clients_send_each_number_once_and_at_the_same_time():
    together, sent = threading.Barrier(4, timeout=30), []

    def call(number):
        together.wait()
        sent.append(number)
        if number % 4 == 0:
            raise Unavailable("full")

    timing = with_clients(call, 4, requests=12)
    assert sorted(sent) == list(range(12))
    assert (len(timing.latencies), timing.errors) == (9, {"full": 3})


def test_arrivals_do_not_wait_for_answers():
    everyone = threading.Barrier(20, timeout=30)
    assert len(at_rate(lambda number: everyone.wait(), 100, 0.2).latencies) == 20


def test_a_fault_of_the_client_is_not_counted_as_the_servers():
    with pytest.raises(ZeroDivisionError):
        with_clients(lambda number: 1 / number and time.sleep(0.01), 2, seconds=60)


def test_figures():
    timing = Timing(2, [n / 1000 for n in range(101)], {}, client_seconds=0.2)
    assert (timing.throughput, timing.percentile_ms(95)) == pytest.approx((50.5, 95))
    assert not timing.client_bound
    assert Timing(2, [1], {}, client_seconds=1.9).client_bound
    assert Timing(2, [1] * 10, {}, client_seconds=0.2, late=2).client_bound
