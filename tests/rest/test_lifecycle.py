"""The REST API through reloads, restarts and a stop, and the tasks that the other tests lack."""

import os
import re
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import httpx
import jsonschema
import psutil
import pytest
import yaml

from tests.support import ROOT
from tests.support.engine import mock_engine
from tests.support.pictures import encoded, noise
from tests.support.rest import rest_url, wait_until
from tests.support.server import COMMAND, Server
from tests.support.tiny_images import save_resnet
from tests.support.tiny_texts import (
    save_answering_model,
    save_inference_model,
    save_tagging_model,
    save_text_model,
)

pytestmark = [pytest.mark.server, pytest.mark.slow]


def write_spec(path, **pipelines):
    path.write_text(yaml.safe_dump({"pipelines": pipelines}))
    return path


def test_each_other_task_answers_as_openapi_says(tmp_path):
    save_answering_model(tmp_path / "qa")
    save_tagging_model(tmp_path / "names", {"mary": "B-PER"})
    save_text_model(tmp_path / "mood", logits=[0.0, 0.0, 9.0])
    save_inference_model(tmp_path / "nli")
    save_resnet(tmp_path / "resnet")
    spec = write_spec(
        tmp_path / "pipelines.yaml",
        qa={"task": "question-answering", "model": "qa"},
        names={"task": "token-classification", "model": "names"},
        mood={"task": "text-classification", "model": "mood"},
        topics={"task": "zero-shot-classification", "model": "nli"},
        kinds={"task": "image-classification", "model": "resnet"},
        features={"task": "image-embedding", "model": "resnet"},
        look={"combine": ["kinds", "features"]},
    )
    calls = {
        "qa": {"json": {"text": "bad", "text_pair": "bad good bad film bad"}},
        "names": {"content": "good mary"},
        "mood": {"json": {"text": "good", "text_pair": "bad"}, "params": {"top_labels": 1}},
        "topics": {"content": "good", "params": {"candidate_labels": ["good, bad", "film"]}},
        "look": {"content": encoded(noise(64, 64)), "params": {"top_labels": 2}},
    }
    with (
        Server("--spec", spec, "--rest", "--rest-port=0", "--log-format=json") as server,
        httpx.Client(base_url=rest_url(server), timeout=60) as api,
    ):
        found = {name: api.post(f"/pipelines/{name}", **it).json() for name, it in calls.items()}
        document = api.get("/openapi.json").json()
    assert found["qa"]["answers"][0]["text"] == "good bad film"
    assert [(it["text"], it["start"]) for it in found["names"]["entities"]] == [("mary", 5)]
    assert [it["label"] for it in found["mood"]["labels"]] == ["LABEL_2"]
    assert {it["label"] for it in found["topics"]["labels"]} == {"good, bad", "film"}
    assert len(found["look"]["kinds"]["labels"]) == 2
    assert len(found["look"]["features"]["embedding"]) == 32
    for name, result in found.items():
        reply = document["paths"][f"/pipelines/{name}"]["post"]["responses"]["200"]
        schema = reply["content"]["application/json"]["schema"]
        jsonschema.validate(result, schema | {"components": document["components"]})


def test_it_follows_reloads_and_restarts_and_stops_gracefully(folder, tmp_path):
    keys = {"task": "text-embedding", "model": "embedder", "before": "steps.py:gate"}
    spec = write_spec(folder / "watched.yaml", first=keys)
    with (
        Server("--spec", spec, "--watch", "--rest", "--rest-port=0") as server,
        httpx.Client(base_url=rest_url(server), timeout=60) as api,
    ):

        def status(name):
            return api.post(f"/pipelines/{name}", content="good").status_code

        def statuses_until_back():
            seen = []
            wait_until(lambda: seen.append(status("second")) or seen[-2:] == [503, 200])
            return set(seen)

        def process(pattern):
            children = psutil.Process(server.process.pid).children(recursive=True)
            return next(it for it in children if re.search(pattern, " ".join(it.cmdline())))

        assert (status("first"), status("second")) == (200, 404)
        write_spec(spec, second=keys)
        wait_until(lambda: (status("first"), status("second")) == (404, 200))
        paths = api.get("/openapi.json").json()["paths"]
        assert [path for path in paths if "pipelines" in path] == ["/pipelines/second"]

        process("second_embedder").kill()
        assert statuses_until_back() <= {200, 503}
        os.kill(process("--model-repository").pid, signal.SIGKILL)
        wait_until(lambda: api.get("/health").status_code == 503)
        assert statuses_until_back() == {200, 503}
        assert api.get("/health").json() == {"status": "ok", "pipelines": ["second"]}

        command = [*COMMAND, "rest", "--url", server.url, "--port=0"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as alone:
            try:
                assert httpx.get(alone.stdout.readline().split()[-1] + "/health").is_success
            finally:
                alone.terminate()
        assert alone.returncode == 0

        with ThreadPoolExecutor(1) as pool:
            held = pool.submit(api.post, "/pipelines/second", content=f"hold {tmp_path}")
            wait_until((tmp_path / "held").exists)
            server.after(server.process.terminate, "Finishing the open REST requests")
            (tmp_path / "go").touch()
        assert held.result().is_success
        assert server.process.wait(60) == 0


def test_with_docker_it_is_served_beside_the_container(tmp_path):
    """The engine is a mock, whose container answers only Triton's health check."""
    with mock_engine() as engine:
        env = {"DOCKER_HOST": engine.url, "DOCKER_CONFIG": str(tmp_path), "TRITONPIPE_IMAGE": "a:1"}
        flags = ("--docker", "--rest", "--rest-port=0", "--log-format=json")
        with Server("--repo", ROOT / "model_repository", *flags, env=env) as server:
            assert httpx.get(f"{rest_url(server)}/v1/embeddings").status_code == 405
        assert "--rest" not in engine.created["Cmd"]
        assert "stop" in engine.calls
