import json
import shutil
import subprocess

import pytest

from tests.support import ROOT
from tests.support.server import tritonpipe

PROFILES = ("--profile=console", "--profile=prometheus")


def services(*flags):
    """As the real docker-compose reads them."""
    if not shutil.which("docker-compose"):
        pytest.skip("needs docker-compose")
    command = ["docker-compose", "--file=docker-compose.yml", *flags, "config", "--format=json"]
    return json.loads(subprocess.check_output(command, cwd=ROOT))["services"]


def test_the_stack_needs_no_gpu_and_listens_on_loopback():
    for service in services(*PROFILES).values():
        assert "deploy" not in service
        assert {port["host_ip"] for port in service["ports"]} == {"127.0.0.1"}
        assert all(v["read_only"] for v in service.get("volumes", ()) if v["type"] == "bind")


def test_the_override_adds_a_gpu():
    triton = services("--file=docker-compose.gpu.yml")["triton"]
    [device] = triton["deploy"]["resources"]["reservations"]["devices"]
    assert device["capabilities"] == ["gpu"]


def test_each_profile_adds_its_service():
    assert set(services()) == {"triton"}
    for name in ("console", "prometheus"):
        assert set(services(f"--profile={name}")) == {"triton", name}


def test_the_key_reaches_the_server_and_the_console(monkeypatch):
    monkeypatch.setenv("TRITONPIPE_API_KEY", "se$cret")
    found = services(*PROFILES)
    for name in ("triton", "console"):
        # `config` prints a dollar sign as a Compose file would spell it.
        assert found[name]["environment"]["TRITONPIPE_API_KEY"].replace("$$", "$") == "se$cret"


def test_the_console_is_started_with_options_that_it_has():
    arguments = services(*PROFILES)["console"]["command"]
    assert tritonpipe(*arguments, "--help").returncode == 0
