"""`serve --docker`, against a mock engine that only records our requests, and a real engine."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest

from tests.support import ROOT
from tests.support.engine import mock_engine
from tritonpipe import Client, ServerError
from tritonpipe.contract.logs import LogOptions
from tritonpipe.errors import ConfigError
from tritonpipe.samples import sample_photos
from tritonpipe.server.addresses import ANY_FREE_PORTS
from tritonpipe.server.container import serve_container

REPOSITORY = ROOT / "model_repository"


def serve(said=None, api_key=None, gpu=False):
    show = ([] if said is None else said).append
    return serve_container(REPOSITORY, ROOT, ANY_FREE_PORTS, api_key=api_key, gpu=gpu, show=show)


@pytest.fixture
def environment(monkeypatch, tmp_path):
    """With none of the user's own Docker settings or registry logins."""
    for name in ("DOCKER_TLS_VERIFY", "DOCKER_CERT_PATH", "HF_TOKEN", "HF_HUB_OFFLINE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.delenv("TRITONPIPE_MODELS", raising=False)
    (tmp_path / "config.json").write_text("{}")
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none.sock")
    monkeypatch.setenv("TRITONPIPE_IMAGE", "ours:1")
    return monkeypatch


@pytest.fixture
def engine(environment):
    with mock_engine() as running:
        environment.setenv("DOCKER_HOST", running.url)
        yield running


def test_the_image_is_built_run_awaited_and_removed(engine, environment):
    environment.delenv("TRITONPIPE_IMAGE")
    said = []
    with serve(said) as container:
        container.check_alive()
        assert engine.probes == 3
        assert engine.calls == ["build", "create", "start"]
    assert engine.calls[3:] == ["stop", "remove"]
    assert engine.created["Image"] == engine.tag
    copied = re.findall(r"^COPY (.*) \S+$", (ROOT / "Dockerfile").read_text(), re.M)
    needed = {"Dockerfile", "backends_src/tritonpipe/cli/serve.py", *" ".join(copied).split()}
    assert needed <= set(engine.context)
    assert not [name for name in engine.context if name.startswith((".venv", ".git/", "tests"))]
    log = ["Starting Triton…", "objects: loaded", "last words"]
    assert said[1:] == ["Step 1/9 : FROM base", *(f"container | {line}" for line in log)]


def test_the_log_options_reach_the_container_and_its_plain_lines_become_entries(engine):
    said, log = [], LogOptions("debug", "json", access=True)
    with serve_container(
        REPOSITORY, ROOT, ANY_FREE_PORTS, api_key=None, gpu=False, show=said.append, log=log
    ):
        assert engine.created["Cmd"][-3:] == [
            *("--log-level=debug", "--log-format=json", "--access-log")
        ]
    assert json.loads(said[-1].to_json())["message"] == "last words"


def test_the_container_is_on_loopback_with_read_only_folders_and_no_gpu(engine):
    with serve() as container:
        where, host = container.addresses, engine.created["HostConfig"]
    assert host["PortBindings"] == {
        f"{port}/tcp": [{"HostIp": "127.0.0.1", "HostPort": str(port)}]
        for port in (where.http, where.grpc, where.metrics)
    }
    binds = {m["Target"]: (m["Source"], m["ReadOnly"]) for m in host["Mounts"][1:]}
    assert binds == {"/model_repository": (str(REPOSITORY), True)}
    assert [limit["Name"] for limit in host["Ulimits"]] == ["stack"]
    assert host["ShmSize"] == 2**30
    assert not host.get("DeviceRequests")
    assert not engine.created.get("Env")


def test_a_gpu_is_asked_for_and_the_key_stays_off_the_command_line(engine):
    with serve(api_key="secret", gpu=True):
        [request] = engine.created["HostConfig"]["DeviceRequests"]
    assert (request["Count"], request["Capabilities"]) == (-1, [["gpu"]])
    assert {"Name": "memlock", "Soft": -1, "Hard": -1} in engine.created["HostConfig"]["Ulimits"]
    assert engine.created["Env"] == ["TRITONPIPE_API_KEY=secret"]
    assert "secret" not in str(engine.created["Cmd"])


def test_the_hub_token_and_a_chosen_models_folder_are_passed_on(engine, environment):
    environment.setenv("HF_TOKEN", "hf_example")
    environment.setenv("TRITONPIPE_MODELS", str(ROOT))
    with serve():
        mount = engine.created["HostConfig"]["Mounts"][-1]
    assert (mount["Source"], mount["Target"], mount["ReadOnly"]) == (str(ROOT), "/models", True)
    assert engine.created["Env"] == ["HF_TOKEN=hf_example"]


def test_with_no_engine_one_line_says_so(environment):
    with pytest.raises(ServerError, match=r"^no Docker engine answers at \S+; .*$"), serve():
        pass


def test_a_failed_build_gives_its_cause(engine, environment):
    environment.delenv("TRITONPIPE_IMAGE")
    engine.events.append({"errorDetail": {"message": "no space left"}})
    with pytest.raises(ServerError, match="failed to build tritonpipe:local: no space"), serve():
        pass
    assert engine.calls == ["build"]


def test_a_wheel_needs_a_named_image_and_pulls_it(engine, environment, tmp_path):
    environment.setattr("tritonpipe.server.docker_engine._CHECKOUT", tmp_path)
    engine.refuse["find"] = (404, "No such image: ours:1")
    with serve():
        assert engine.calls == ["find", "pull", "create", "start"]
    environment.delenv("TRITONPIPE_IMAGE")
    with pytest.raises(ConfigError, match="set TRITONPIPE_IMAGE"), serve():
        pass


def test_a_container_that_cannot_start_is_removed(engine):
    engine.refuse["start"] = (500, "could not select device driver")
    with pytest.raises(ServerError, match="start the container: could not select"), serve(gpu=True):
        pass
    assert engine.calls[-1] == "remove"


def test_a_container_that_exits_reports_its_last_log_lines(engine):
    engine.crash = True
    with pytest.raises(ServerError, match=r"(?s)exit status 1\n.*last words"), serve():
        pass
    assert engine.calls[-1] == "remove"


def test_ctrl_c_removes_the_container_even_if_it_will_not_stop(engine):
    engine.refuse["stop"] = (500, "it hangs")
    with pytest.raises(KeyboardInterrupt), serve():
        raise KeyboardInterrupt
    assert engine.calls[-2:] == ["stop", "remove"]
    assert engine.forced


@pytest.mark.slow
def test_the_real_image_serves_the_default_pipelines():
    if not (
        os.getenv("DOCKER_HOST") or shutil.which("docker") or Path("/run/docker.sock").exists()
    ):
        pytest.skip("needs a Docker engine")
    from tritonpipe.server.docker_engine import docker_engine

    try:
        with docker_engine():
            pass
    except ServerError as error:
        pytest.skip(str(error))
    with serve(api_key="secret") as container:
        for url in (container.addresses.http_url, container.addresses.grpc_url):
            with Client(url, api_key="secret") as client:
                assert client.classify("What a wonderful film!").label == "POSITIVE"
                assert client.detect(sample_photos()[0]).detections
    with docker_engine() as real:
        ours = {"name": f"tritonpipe-127.0.0.1-{container.addresses.http}"}
        assert not real.containers.list(all=True, filters=ours)
