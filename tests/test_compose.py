import json
import shutil
import subprocess

import pytest

from tests.support import ROOT


def service(*overrides):
    """The Triton service, as the real docker-compose reads it."""
    if not shutil.which("docker-compose"):
        pytest.skip("needs docker-compose")
    files = [f"--file={name}" for name in ("docker-compose.yml", *overrides)]
    config = subprocess.check_output(
        ["docker-compose", *files, "config", "--format=json"], cwd=ROOT
    )
    return json.loads(config)["services"]["triton"]


def test_the_stack_needs_no_gpu_and_listens_on_loopback():
    triton = service()
    assert "deploy" not in triton
    assert {port["host_ip"] for port in triton["ports"]} == {"127.0.0.1"}
    assert all(volume["read_only"] for volume in triton["volumes"] if volume["type"] == "bind")


def test_the_override_adds_a_gpu():
    [device] = service("docker-compose.gpu.yml")["deploy"]["resources"]["reservations"]["devices"]
    assert device["capabilities"] == ["gpu"]
