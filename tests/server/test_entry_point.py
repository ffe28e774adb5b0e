"""The Dockerfile's command with no engine: the embedded binary stands in for the image's Triton."""

import json
import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import psutil
import pytest
from packaging.requirements import Requirement

from tests.support import ROOT
from tests.support.plain import ask, model, stages_of, triton_of
from tests.support.server import Server
from tritonpipe import Client
from tritonpipe.server.installation import find_installation

DOCKERFILE = (ROOT / "Dockerfile").read_text()
# Like NVIDIA's entry point, it prints a banner, changes the environment and runs its arguments.
NVIDIA = """#!/bin/sh
echo "== Triton Inference Server =="
export CUDA_WAS_SET_UP=yes
exec "$@"
"""
# A newer Triton has this option. The script notes it and leaves it out.
TRITON = """#!{python}
import os, sys
if "--help" in sys.argv:
    sys.exit("  --http-max-input-size <integer>")
rest = [word for word in sys.argv[1:] if not word.startswith("--http-max-input-size")]
open({noted!r}, "w").write(" ".join(set(sys.argv[1:]) - set(rest)))
os.execv({binary!r}, [{binary!r}, *rest])
"""
# Makes `serve` inherit orphans, as a container's first process does (PR_SET_CHILD_SUBREAPER).
AS_FIRST = (
    "import ctypes, os, sys; ctypes.CDLL(None).prctl(36, 1); os.execv(sys.argv[1], sys.argv[1:])"
)


def instruction(name):
    return json.loads(re.search(rf"^{name} (.*)", DOCKERFILE, re.M)[1])


def executable(path, text):
    path.write_text(text)
    path.chmod(0o755)
    return path


@pytest.fixture
def entry_point(tmp_path, monkeypatch):
    """The Dockerfile's, with a stand-in for NVIDIA's script."""
    [name] = instruction("ENTRYPOINT")
    assert f"/entrypoint.sh /usr/local/bin/{name} " in DOCKERFILE
    nvidia = executable(tmp_path / "nvidia_entrypoint.sh", NVIDIA)
    text = (ROOT / "deploy" / "entrypoint.sh").read_text()
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    return executable(
        tmp_path / name, text.replace("/opt/nvidia/nvidia_entrypoint.sh", str(nvidia))
    )


def test_nvidias_banner_leaves_a_commands_output_and_status_alone(entry_point, tmp_path):
    (repository := tmp_path / "two words").joinpath("empty").mkdir(parents=True)
    done = subprocess.run([entry_point, "check", repository, "--json"], capture_output=True)
    assert (done.returncode, json.loads(done.stdout)["models"]) == (1, 1)
    assert b"== Triton Inference Server ==" in done.stderr


def test_the_image_has_onnx_runtime_for_the_gpu_and_not_the_other_wheel_too():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]

    def packages(extras):
        for line in (line for extra in extras for line in project["optional-dependencies"][extra]):
            needed = Requirement(line)
            yield from packages(needed.extras) if needed.name == "tritonpipe" else [needed]

    extras = re.search(r"/tmp/tritonpipe\[(.*)\]", DOCKERFILE)[1].split(",")
    [runtime] = [needed for needed in packages(extras) if needed.name.startswith("onnxruntime")]
    assert (runtime.name, runtime.extras) == ("onnxruntime-gpu", {"cuda", "cudnn"})
    [tested] = [needed for needed in packages(["dev"]) if needed.name.startswith("onnxruntime")]
    assert runtime.specifier == tested.specifier


@pytest.mark.server
def test_the_images_command_serves_guards_recovers_and_stops(entry_point, tmp_path, monkeypatch):
    monkeypatch.setattr("tests.support.server.COMMAND", [str(entry_point)])
    command = instruction("CMD")
    assert command[0] == "serve"
    repository = model(tmp_path / "model_repository", "a", "x + 1")
    arguments = [repository if word == "/model_repository" else word for word in command[1:]]

    embedded, home, noted = find_installation(), tmp_path / "tritonserver", tmp_path / "noted"
    embedded.lay_out_backends(home / "backends")
    (home / "bin").mkdir()
    script = TRITON.format(python=sys.executable, noted=str(noted), binary=str(embedded.binary))
    executable(home / "bin" / "tritonserver", script)
    [variable] = re.findall(r"(\w+)=/opt/tritonserver$", DOCKERFILE, re.M)
    env = embedded.environment() | {variable: str(home), "TRITONPIPE_API_KEY": "k"}
    env["TRITONPIPE_LOG_FORMAT"] = "json"

    with Server(*arguments, env=env, wrapper=[sys.executable, "-c", AS_FIRST]) as server:
        assert noted.read_text() == f"--http-max-input-size={128 * 2**20}"
        assert "warning" not in server.output
        banner, *lines = server.output.splitlines()
        assert "Triton Inference Server" in banner
        assert "ready" in [json.loads(line).get("event") for line in lines]
        assert "TRITONPIPE_API_KEY" not in stages_of(server)["a"].environ()
        assert stages_of(server)["a"].environ()["CUDA_WAS_SET_UP"] == "yes"
        server.after(stages_of(server)["a"].kill, "(?s)a died.*ready again")
        children = psutil.Process(server.process.pid).children()
        assert psutil.STATUS_ZOMBIE not in [child.status() for child in children]
        assert f"--backend-directory={home}/backends" in triton_of(server).cmdline()
        with Client(server.url, api_key="k") as client:
            assert ask(client, "a", 1) == 2
        server.process.terminate()
        assert server.process.wait(60) == 0
