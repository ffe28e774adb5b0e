"""Starting and stopping."""

import os
import re
import signal
import socket
import subprocess

import psutil
import pytest
import requests
import yaml

from tests.support import DETR, ROOT, SST2
from tests.support.kserve import Caller
from tests.support.pictures import COFFEE, rgb
from tests.support.plain import alive, chain, files_of, model, triton_of, until
from tests.support.server import COMMAND, FREE_PORTS, Server, tritonpipe

pytestmark = pytest.mark.server


def spec(folder, **keys):
    (folder / "pipelines.yaml").write_text(yaml.safe_dump({"pipelines": {"mine": keys}}))
    return folder / "pipelines.yaml"


def assert_stops_cleanly(process, number):
    family = psutil.Process(process.pid).children(recursive=True)
    assert len(family) > 1
    assert files_of(process)
    process.send_signal(number)
    assert process.wait(60) == 0
    assert alive(family) == []
    assert files_of(process) == []


def test_the_committed_repository_starts_offline_on_loopback_and_stops_on_sigterm():
    fetched = tritonpipe("fetch", cwd=ROOT)
    assert [line.split()[0] for line in fetched.stdout.splitlines()] == [DETR, SST2]
    with socket.create_server(("127.0.0.1", 0)) as hub:
        env = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.getsockname()[1]}"}
        with Server("--repo", ROOT / "model_repository", env=env) as server:
            with Caller(server) as triton:
                assert triton.classify("sentiment", "Good")["labels"][0]["label"] == "POSITIVE"
            sockets = triton_of(server).net_connections()
            listening = [c.laddr.ip for c in sockets if c.status == "LISTEN"]
            assert [ip.removeprefix("::ffff:") for ip in listening] == ["127.0.0.1"] * 3
            assert all(name in server.output for name in ("objects_pixels", "analyze", "ppdet"))
            assert "all.DETECTIONS" not in server.output  # An inner ensemble is not offered.
            assert_stops_cleanly(server.process, signal.SIGTERM)
            assert "CUDA driver" not in server.output
        hub.setblocking(False)
        with pytest.raises(BlockingIOError):  # Nobody has called.
            hub.accept()


def test_ctrl_c_while_loading_leaves_nothing(tmp_path):
    began = tmp_path / "began"
    slow = model(tmp_path / "models", "a", top=f"open({str(began)!r}, 'w'); time.sleep(1e6)")
    with subprocess.Popen([*COMMAND, "serve", *FREE_PORTS, "--repo", slow]) as process:
        until(lambda: began.exists() or process.poll() is not None)
        assert_stops_cleanly(process, signal.SIGINT)


def test_a_busy_port_is_named():
    with socket.create_server(("127.0.0.1", 0)) as busy:
        port = busy.getsockname()[1]
        done = tritonpipe("serve", *FREE_PORTS, f"--grpc-port={port}")
    assert done.returncode == 1
    assert f"port {port} on 127.0.0.1 is already in use" in done.stderr


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"model": "gone.onnx"}, "gone.onnx does not exist"),
        ({"model": "nobody/nothing"}, "nobody/nothing: not a local folder, not in the cache"),
        ({"model": "junk.onnx"}, "junk.onnx: not a readable onnx file"),
        ({"model": "junk.tflite"}, "junk.tflite: not a TensorFlow Lite file"),
        ({"model": "torchvision:ssd300"}, "ssd300_vgg16"),
        ({"model": DETR, "head": "yolov8"}, "head yolov8 does not fit; its head is detr"),
        (
            {"model": DETR, "labels": "coco80", "input_size": 64},
            "91 classes, but there are 80 labels",
        ),
        (
            {"model": DETR, "class_thresholds": {"kat": 0.1}},
            'unknown class "kat"; did you mean "cat"',
        ),
    ],
)
def test_what_cannot_be_served_stops_serve_with_its_cause_in_a_few_lines(tmp_path, keys, cause):
    for name in ("junk.onnx", "junk.tflite"):
        (tmp_path / name).write_bytes(b"version https://git-lfs")
    path = spec(tmp_path, task="detection", **keys)
    offline = {"HF_HUB_OFFLINE": "1"} if keys["model"] != DETR else {}
    done = tritonpipe("serve", *FREE_PORTS, "--spec", path, env=os.environ | offline)
    assert done.returncode == 1
    assert cause in done.stderr
    assert len(done.stderr.splitlines()) <= 8


@pytest.mark.slow
def test_a_client_command_starts_a_private_server_with_just_what_it_needs():
    done = tritonpipe("classify", "Marvellous", "--spec", ROOT / "pipelines.yaml")
    assert (done.returncode, done.stdout.split()[0]) == (0, "POSITIVE")
    assert "private server" in done.stderr
    assert "objects" not in done.stderr


@pytest.mark.slow
def test_the_demo_prints_results_and_writes_a_picture(tmp_path):
    done = tritonpipe("demo", cwd=tmp_path)
    assert done.returncode == 0
    assert all(
        word in done.stdout for word in (" cup ", " cat ", " person ", "POSITIVE", "NEGATIVE")
    )
    assert rgb(tmp_path / "tritonpipe-demo.jpg").shape == rgb(COFFEE).shape


def test_serve_runs_the_check_first(tmp_path):
    chain(model(tmp_path, "first", top="raise SystemExit('it was loaded')"), "all", "frist")
    for more in ([], ["--watch"], ["--docker"]):
        done = tritonpipe("serve", *FREE_PORTS, "--repo", tmp_path, *more)
        assert done.returncode == 1
        assert re.search(rf'{tmp_path}/all/config.pbtxt:\d+: error: .*mean "first"', done.stderr)


def test_docker_with_no_engine_says_so_in_one_line(tmp_path):
    env = os.environ | {"DOCKER_HOST": f"unix://{tmp_path}/none"}
    done = tritonpipe("serve", *FREE_PORTS, "--docker", env=env)
    [line] = done.stderr.splitlines()
    assert (done.returncode, "Docker" in line) == (1, True)


@pytest.mark.slow
def test_the_console_comes_and_goes_with_the_server(tmp_path):
    with Server("--repo", model(tmp_path, "a"), "--console", "--console-port=0") as server:
        page = server.wait_for(r"console is at (\S+)")[1]
        assert "text/html" in requests.get(page).headers["content-type"]
        server.process.terminate()
        assert server.process.wait(60) == 0
