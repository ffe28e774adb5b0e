import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support import ROOT
from tests.support.server import tritonpipe
from tritonpipe.errors import ModelError
from tritonpipe.models.sources import existing, models_root

PROFILES = ("--profile=rest", "--profile=console", "--profile=prometheus")


@pytest.fixture(autouse=True)
def no_variables_of_the_developer(monkeypatch):
    for name in ("HF_TOKEN", "HF_HUB_OFFLINE", "TRITONPIPE_MODELS"):
        monkeypatch.delenv(name, raising=False)


def services(*flags):
    """As the real docker-compose reads them."""
    if not shutil.which("docker-compose"):
        pytest.skip("needs docker-compose")
    files = [f"--env-file={os.devnull}", "--file=docker-compose.yml"]
    command = ["docker-compose", *files, *flags, "config", "--format=json"]
    return json.loads(subprocess.check_output(command, cwd=ROOT))["services"]


def test_the_stack_needs_no_gpu_and_listens_on_loopback():
    for service in services(*PROFILES).values():
        assert "deploy" not in service
        assert "memlock" not in service.get("ulimits", ())
        assert {port["host_ip"] for port in service["ports"]} == {"127.0.0.1"}
        assert all(v["read_only"] for v in service.get("volumes", ()) if v["type"] == "bind")


def test_the_override_adds_a_gpu():
    triton = services("--file=docker-compose.gpu.yml")["triton"]
    [device] = triton["deploy"]["resources"]["reservations"]["devices"]
    assert device["capabilities"] == ["gpu"]
    assert triton["ulimits"] == {"memlock": -1, "stack": 64 * 2**20}


def test_no_service_is_given_the_folder_that_holds_env():
    volumes = [v for service in services(*PROFILES).values() for v in service.get("volumes", ())]
    folders = {Path(v["source"]) for v in volumes if v["type"] == "bind"}
    assert folders == {ROOT / "model_repository", ROOT / "weights", ROOT / "deploy" / "prometheus"}
    assert all(folder.is_dir() for folder in folders)  # Docker would make one, owned by root.


@pytest.mark.parametrize(("chosen", "name"), [("", "weights/a.onnx"), ("/srv/models", "a.onnx")])
def test_a_name_means_the_same_file_as_it_does_without_docker(monkeypatch, chosen, name):
    monkeypatch.setenv("TRITONPIPE_MODELS", chosen)
    triton = services()["triton"]
    inside = Path(triton["environment"]["TRITONPIPE_MODELS"], name)
    [mount] = [v for v in triton["volumes"] if inside.is_relative_to(v["target"])]
    assert mount["source"] / inside.relative_to(mount["target"]) == models_root(ROOT) / name


def test_weights_that_are_not_mounted_get_advice():
    root = Path(services()["triton"]["environment"]["TRITONPIPE_MODELS"])
    with pytest.raises(ModelError, match="Compose mounts only the weights/ folder"):
        existing(root, "beside-the-spec.onnx")


def test_the_hub_token_reaches_the_server_alone(monkeypatch):
    assert services()["triton"]["environment"].get("HF_TOKEN") is None
    monkeypatch.setenv("HF_TOKEN", "hf_example")
    found = services(*PROFILES)
    assert found.pop("triton")["environment"]["HF_TOKEN"] == "hf_example"
    assert "hf_example" not in str(found)


def test_each_profile_adds_its_service():
    assert set(services()) == {"triton"}
    for name in ("rest", "console", "prometheus"):
        assert set(services(f"--profile={name}")) == {"triton", name}


def test_the_key_reaches_the_server_and_those_who_call_it(monkeypatch):
    monkeypatch.setenv("TRITONPIPE_API_KEY", "se$cret")
    found = services(*PROFILES)
    for name in ("triton", "rest", "console"):
        # `config` prints a dollar sign as a Compose file would spell it.
        assert found[name]["environment"]["TRITONPIPE_API_KEY"].replace("$$", "$") == "se$cret"


@pytest.mark.parametrize("name", ["rest", "console"])
def test_a_service_is_started_with_options_that_it_has(name):
    arguments = services(*PROFILES)[name]["command"]
    assert tritonpipe(*arguments, "--help").returncode == 0
