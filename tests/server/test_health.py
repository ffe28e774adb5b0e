import os
from types import SimpleNamespace
from unittest import mock

from tritonpipe.server import health
from tritonpipe.server.stub_processes import UNNAMED, Stub


def test_a_stage_that_is_killed_as_it_loads_keeps_its_name():
    """/proc shows it by name, then with no command line while it exits, then as a zombie."""
    stub = Stub(os.getpid(), "risky", "region")
    triton = SimpleNamespace(process=SimpleNamespace(pid=os.getppid()))
    monitor = health.Health(triton, control=None, hang_after=1)
    sightings = [[stub], [], [Stub(stub.pid, UNNAMED)]]
    with mock.patch.object(health, "find_stubs", side_effect=sightings):
        assert [monitor.loading_stubs() for _ in sightings] == [[stub]] * 3
