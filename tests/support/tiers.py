"""A pytest plugin that marks the tests which need a server, and keeps Triton from the rest."""

import os
import re

import pytest

from tritonpipe.server.installation import HOME_VARIABLE

SERVER_FIXTURE = re.compile(r"(\w+_)?server|triton|browser|cluster")
# As Triton's home, this fails any start, in a child process too, with an error that quotes it.
NO_TRITON = "/a test that starts Triton needs @pytest.mark.server"
_OWN_TRITON = os.environ.get(HOME_VARIABLE, "")


def pytest_addoption(parser):
    parser.addoption("--fast", action="store_true", help="leave out the tests marked `server`")


def pytest_itemcollected(item):
    if any(map(SERVER_FIXTURE.fullmatch, item.fixturenames)):
        item.add_marker("server")


def pytest_collection_modifyitems(config, items):
    if config.getoption("--fast"):
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("server")])
        items[:] = [item for item in items if not item.get_closest_marker("server")]


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """Also without --fast, so that a full run finds a missing marker."""
    allowed = item.get_closest_marker("server") or item.get_closest_marker("slow")
    os.environ[HOME_VARIABLE] = _OWN_TRITON if allowed else NO_TRITON
