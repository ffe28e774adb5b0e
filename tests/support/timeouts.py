"""A pytest plugin that scales pytest-timeout's limit, and ends what a timed-out test started."""

import signal
import time
from contextlib import suppress

import psutil
import pytest

from tests.support.plain import alive

_KEPT = pytest.StashKey[set[psutil.Process]]()


def pytest_collection_modifyitems(config, items):
    """A limit covers fixtures too, so one test pays for a shared server and its downloads."""
    given = config.getoption("--timeout")
    seconds = float(config.getini("timeout")) if given is None else given
    for item in items:
        server = item.get_closest_marker("server")
        builds_image = server and config.getoption("--docker", False)
        factor = 12 if builds_image or item.get_closest_marker("slow") else 2 if server else 1
        if not item.get_closest_marker("timeout"):
            item.add_marker(pytest.mark.timeout(factor * seconds))


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_call(item):
    """What fixtures have started may be shared, and their own teardown ends it."""
    item.stash[_KEPT] = set(psutil.Process().children())


@pytest.hookimpl(wrapper=True)
def pytest_timeout_set_timer(item, settings):
    """Failing the test is not enough: a `with` block would go on waiting for a hung process."""
    item.stash[_KEPT] = set(psutil.Process().children())
    result = yield
    fail = signal.getsignal(signal.SIGALRM)

    def on_timeout(*arguments):
        __tracebackhide__ = True
        end(set(psutil.Process().children()) - item.stash[_KEPT])
        signal.setitimer(signal.ITIMER_REAL, settings.timeout)  # The cleanup may hang as well.
        fail(*arguments)

    if callable(fail):
        signal.signal(signal.SIGALRM, on_timeout)
    return result


def end(processes):
    """Ends them with their descendants. `serve` first gets time to remove files and containers."""
    family = list(processes)
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            family += process.children(recursive=True)
    # The second SIGTERM makes `serve` skip its wait for requests in flight.
    _signal(processes, signal.SIGTERM, seconds=0.5)
    _signal(processes, signal.SIGTERM, seconds=15)
    _signal(family, signal.SIGKILL, seconds=5)


def _signal(processes, number, seconds):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)
    deadline = time.monotonic() + seconds
    with suppress(psutil.NoSuchProcess):
        while alive(processes) and time.monotonic() < deadline:
            time.sleep(0.05)
