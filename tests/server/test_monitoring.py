"""`serve`'s log and the stages' metrics, on a real Triton."""

import hashlib
import json
import re
import tomllib
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
import urllib3
from prometheus_client.parser import text_string_to_metric_families

from tests.support import ROOT
from tests.support.plain import model, stages_of, until
from tests.support.server import Server, tritonpipe
from tests.support.tiny_texts import save_text_model
from tritonpipe.console.metrics import parse

KEY, SECRET = "a-long-api-key", "diagnosis"
SPEC = """
pipelines:
  my_text:
    task: text-classification
    model: {model}
    precision: fp32
    engine: torch
    max_queue: 2
    before: {{function: mine.py:check_text, instances: {instances}}}
"""
MINE = """
import os, time
from tritonpipe import InvalidInput

def check_text(text):
    if text.startswith("raise"):
        raise ValueError(f"can't read {text}")
    if text.startswith("refuse"):
        raise InvalidInput(f"won't read {text}")
    while text.startswith("/") and not os.path.exists(text):
        time.sleep(0.01)
    return text
"""
STEP = "my_text_check_text"


def write_project(folder, model="first", instances=1):
    (folder / "mine.py").write_text(MINE)
    (folder / "pipelines.yaml").write_text(SPEC.format(model=model, instances=instances))
    return folder / "pipelines.yaml"


def revision(folder):
    return "sha256:" + hashlib.sha256((folder / "model.safetensors").read_bytes()).hexdigest()


def post(server, text, request_id="", **parameters):
    tensor = {"name": "TEXT", "shape": [1, 1], "datatype": "BYTES", "data": [text]}
    return urllib3.request(
        "POST",
        f"{server.url}/v2/models/my_text/infer",
        json={"id": request_id, "inputs": [tensor], "parameters": parameters},
        headers={"x-api-key": KEY, "Connection": "close"},
        retries=False,
        timeout=120,
    ).status


def page(server):
    return urllib3.request("GET", server.metrics).data.decode()


def series(server, name, *labels):
    samples = (s for f in text_string_to_metric_families(page(server)) for s in f.samples)
    return +Counter({tuple(map(s.labels.get, labels)): s.value for s in samples if s.name == name})


def requests(server):
    return series(server, "tritonpipe_requests_total", "pipeline", "stage", "outcome")


def events(server, name, **fields):
    """Every line of the log must be a JSON object."""
    entries = map(json.loads, server.output.split("\n")[:-1])
    return [entry for entry in entries if entry.items() >= {"event": name, **fields}.items()]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return save_text_model(tmp_path_factory.mktemp("project") / "first").parent


@pytest.fixture(scope="module")
def served(folder):
    flags = ["--log-format=json", "--log-level=debug", "--access-log", f"--api-key={KEY}"]
    with Server("--spec", write_project(folder), "--device=cpu", *flags) as server:
        yield server
        assert events(server, "ready", http=server.url)
        assert KEY not in server.output
        assert SECRET not in server.output


@pytest.mark.server
def test_each_request_is_counted_once_at_each_stage_that_it_reaches(served):
    before, console_before = requests(served), parse(page(served))
    texts = ["good", "good", "good", "raise", "refuse", "refuse", "poison"]
    assert [post(served, text) for text in texts] == [200, 200, 200, 500, 400, 400, 500]
    assert requests(served) - before == {
        ("my_text", STEP, "ok"): 4,
        ("my_text", STEP, "invalid"): 2,
        ("my_text", STEP, "error"): 1,
        ("my_text", "my_text_tokenizer", "ok"): 4,
        ("my_text", "my_text_classifier", "ok"): 3,
        ("my_text", "my_text_classifier", "error"): 1,
        ("my_text", "my_text_labels", "ok"): 3,
    }

    def console_shows(name):
        now, then = parse(page(served)).of(name), console_before.of(name)
        return now.successes - then.successes, now.failures - then.failures

    until(lambda: console_shows("my_text") == (3, 4), 20)
    assert console_shows(STEP) == (4, 3)


@pytest.mark.server
def test_a_failure_has_one_entry_with_its_cause_and_none_of_the_content(served):
    assert post(served, f"raise {SECRET}", "one\ntwo") == 500
    assert post(served, f"refuse {SECRET}", "three") == 400
    assert post(served, SECRET, f"with {KEY}", top_labels=SECRET) == 400
    until(lambda: events(served, "request_failed", request_id="…"), 20)

    [raised] = events(served, "request_failed", request_id="one\ntwo")
    assert (raised["level"], raised["pipeline"], raised["stage"]) == ("error", "my_text", STEP)
    assert raised["message"] == "item 0: step mine.py:check_text raised ValueError at line 7: …"
    assert re.search(r"line 7, in check_text\n +raise ValueError", raised["traceback"])
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT[\d:.]{12}Z", raised["time"])
    [refused] = events(served, "request_failed", request_id="three")
    assert (refused["level"], refused["outcome"]) == ("warning", "invalid")
    assert "traceback" not in refused


@pytest.mark.server
def test_the_access_log_follows_a_request_through_its_stages(served):
    assert post(served, SECRET, "followed") == 200
    until(lambda: events(served, "request", request_id="followed", stage="my_text_labels"), 20)
    entries = events(served, "request", request_id="followed", outcome="ok")
    suffixes = [entry["stage"].removeprefix("my_text_") for entry in entries]
    assert suffixes == ["check_text", "tokenizer", "classifier", "labels"]


@pytest.mark.server
def test_requests_refused_at_a_full_queue_are_logged_as_a_count(served, tmp_path):
    gate = tmp_path / "gate"
    with ThreadPoolExecutor(12) as pool:
        calls = [pool.submit(post, served, str(gate)) for _ in range(12)]
        try:
            until(lambda: events(served, "requests_dropped", reason="refused"), 30)
        finally:
            gate.touch()
    refused = [call.result() for call in calls].count(503)
    entries = events(served, "requests_dropped", pipeline="my_text")
    assert 0 < sum(entry["count"] for entry in entries) <= refused


@pytest.mark.server
def test_the_log_and_the_gauge_name_the_network(served, folder):
    labels = {"stage": "my_text_classifier", "source": "first", "device": "cpu", "engine": "torch"}
    labels |= {"revision": revision(folder / "first"), "precision": "fp32"}
    assert events(served, "network_loaded", **labels)
    assert series(served, "tritonpipe_network_instances", *labels) == {tuple(labels.values()): 1}


@pytest.mark.slow
def test_counts_outlive_reloads_and_only_the_network_that_serves_is_on_the_gauge(tmp_path):
    first = save_text_model(tmp_path / "first")
    second = save_text_model(tmp_path / "second", logits=[0.0, 1.0])

    def networks():
        return series(server, "tritonpipe_network_instances", "stage", "revision")

    with Server(
        "--spec", write_project(tmp_path, instances=2), "--watch", "--device=cpu"
    ) as server:
        assert post(server, "good") == 200
        server.after(lambda: write_project(tmp_path, "second", instances=3), "Reloaded")
        until(lambda: networks() == {("my_text_classifier", revision(second)): 1}, 30)
        until(lambda: not any("reloading" in name for name in stages_of(server)), 30)
        assert post(server, "good") == 200
        suffixes = ("check_text", "tokenizer", "classifier", "labels")
        assert requests(server) == {("my_text", f"my_text_{s}", "ok"): 2 for s in suffixes}

        server.after(stages_of(server)["my_text_classifier"].kill, "(?s)died.*ready again")
        assert networks() == {("my_text_classifier", revision(second)): 1}
        assert post(server, "good") == 200
        assert requests(server) == {("my_text", f"my_text_{s}", "ok"): 3 for s in suffixes}
        server.after(lambda: write_project(tmp_path, "first"), "Reloaded")
        until(lambda: networks() == {("my_text_classifier", revision(first)): 1}, 30)
        assert post(server, "refuse", "a\nb") == 400
        server.wait_for(
            rf"(?m)^\S+Z warning request_failed pipeline=my_text stage={STEP} "
            r'request_id="a\\nb" outcome=invalid: item 0: step mine.py:check_text: …$'
        )


@pytest.mark.slow
def test_another_models_exception_is_logged_without_its_message_at_level_warning(tmp_path):
    repository = model(tmp_path / "models", "a", first="raise KeyError(int(x[0, 0]))")
    tensor = {"name": "X", "shape": [1, 1], "datatype": "INT64", "data": [987654321]}
    with Server("--repo", repository, "--log-level=warning") as server:
        reply = urllib3.request(
            "POST", f"{server.url}/v2/models/a/infer", json={"inputs": [tensor]}
        )
        assert b"987654321" in reply.data
        server.wait_for("error requests_dropped .*stage=a reason=backend count=1")
        assert re.search(r"KeyError: …\n +At:\n +\S+model.py", server.output)
        assert "987654321" not in server.output
        assert "Starting" not in server.output


def test_a_failed_start_is_json_too(tmp_path):
    done = tritonpipe("serve", "--spec", tmp_path / "none.yaml", "--log-format=json")
    assert (done.returncode, done.stdout, json.loads(done.stderr)["level"]) == (1, "", "error")


def test_version_is_the_projects():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert tritonpipe("--version").stdout == f"tritonpipe {project['version']}\n"
