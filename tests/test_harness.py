"""The rules that hold for every test: its tier and its time limit."""

import os
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.support import ROOT
from tests.support.plain import alive, model
from tests.support.server import Server

TIERS = """
import pytest

@pytest.fixture
def own_server(): pass
@pytest.fixture
def client(own_server): pass

def test_plain(): pass
def test_by_fixture(client): assert False
@pytest.mark.server
def test_by_marker(): assert False
"""
HANGS = """
import pathlib, psutil, pytest, subprocess, signal
from tests.support.plain import ask, model
from tests.support.server import COMMAND, FREE_PORTS, Server
from tritonpipe import Client

@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server("--repo", model(tmp_path_factory.mktemp("shared"), "a")) as running:
        yield running

def test_hangs(server, tmp_path):
    command = [*COMMAND, "serve", *FREE_PORTS, "--repo", model(tmp_path, "a")]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as own:
        next(line for line in own.stdout if b"ready at" in line)
        family = [own, *psutil.Process().children(recursive=True)]
        pathlib.Path("pids").write_text(" ".join(str(process.pid) for process in family))
        signal.setitimer(signal.ITIMER_REAL, 0.1)  # Brings the limit forward.
        own.wait()

def test_the_shared_server_goes_on(server):
    with Client(server.url) as client:
        assert ask(client, "a", 1) == 1
"""


def run_pytest(folder, source, *options):
    (folder / "test_inner.py").write_text(source)
    plugins = ["-p", "tests.support.tiers", "-p", "tests.support.timeouts"]
    settings = ["-c", ROOT / "pyproject.toml", "--rootdir", folder, "-p", "no:cacheprovider"]
    command = [sys.executable, "-m", "pytest", *plugins, *settings, *options, "test_inner.py"]
    env = os.environ | {"PYTHONPATH": str(ROOT)}
    return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True).stdout


def test_fast_leaves_out_a_test_by_its_fixtures_or_its_marker(tmp_path):
    assert "1 passed, 2 deselected" in run_pytest(tmp_path, TIERS, "--fast")


def test_a_test_without_the_marker_cannot_start_triton(tmp_path):
    unmarked = Server("--repo", model(tmp_path, "a"))
    with pytest.raises(AssertionError, match=r"needs @pytest\.mark\.server"), unmarked:
        pass


@pytest.mark.server
def test_a_test_that_times_out_leaves_no_server_and_spares_the_shared_one(tmp_path):
    said = run_pytest(tmp_path, HANGS)
    assert "Timeout" in said and "1 failed, 1 passed" in said, said
    pids = [int(pid) for pid in (tmp_path / "pids").read_text().split()]
    assert alive([psutil.Process(pid) for pid in pids if psutil.pid_exists(pid)]) == []
    assert list(Path("/dev/shm").glob(f"tritonpipe_{pids[0]}_*")) == []
