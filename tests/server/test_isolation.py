"""One caller's input kills or hangs a custom step, while others keep calling."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import requests

from tests.support.plain import ask, files_of, model, triton_of, under_load, until
from tests.support.server import Server, tritonpipe
from tests.support.tiny_texts import save_text_model
from tritonpipe import Client, InvalidInput, Unavailable

SPEC = """
pipelines:
  risky:
    task: text-classification
    model: tiny
    timeout: 6
    before: [mine.py:single, mine.py:batched]
"""
MINE = """
import ctypes, os, time

FOLDER = {folder!r}
while os.path.exists(FOLDER + "/hold"):
    time.sleep(0.05)

def single(text: str):
    if text.startswith("crash"):
        ctypes.string_at(0)
    if text == "sleep":
        time.sleep(1e6)
    while text == "spin":
        pass
    if text == "slow":
        open(FOLDER + "/ran", "a").write("x")
        time.sleep(0.5)
    return text

def batched(text: list[str]):
    time.sleep(0.02)
    if "boom" in text:
        os._exit(3)
    return text
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("isolation")


@pytest.fixture(scope="module")
def server(folder):
    save_text_model(folder / "tiny", logits=[0.0, 1.0])
    (folder / "pipelines.yaml").write_text(SPEC)
    (folder / "mine.py").write_text(MINE.format(folder=str(folder)))
    assert tritonpipe("render", cwd=folder).returncode == 0
    repository = model(folder / "model_repository", "other", "x + 1")
    with Server("--repo", repository, "--hang-after=2") as running:
        yield running


@pytest.fixture
def client(server):
    """Beside it, another model must answer every request at its first try."""

    def right(client, x):
        return ask(client, "other", x) == x + 1

    triton = triton_of(server)
    with under_load(server.urls, right, 2, retry_for=0) as load, Client(server.url) as client:
        yield client
        assert client.classify("good").label == "LABEL_1"
    assert set(load.outcomes) == {True}
    assert triton_of(server) == triton


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("crash", "risky_single died: its process was killed by SIGSEGV"),
        ("boom", "risky_batched died: its process exited with status 3"),
        ("sleep", "risky_single is hung: no answer and no CPU use for 2 s"),
        ("spin", "risky_single is hung: it ran past its pipeline's timeout"),
    ],
)
def test_an_input_that_kills_a_step_is_refused_and_its_neighbours_succeed(
    server, client, text, cause
):
    def good(client, number):
        return client.classify(f"good {number}", model="risky").label

    with (
        under_load(server.urls, good, 4, retry_for=120) as neighbours,
        Client(server.url, retry_for=120) as patient,
        pytest.raises(InvalidInput, match=cause),
    ):
        patient.classify(text)
    assert set(neighbours.outcomes) == {"LABEL_1"}

    mark = len(server.output)
    with pytest.raises(InvalidInput, match=r"this input is refused for \d+ s more"):
        client.classify(text)
    assert "Restarting" not in server.output[mark:]


def test_callers_that_never_stop_sending_such_an_input_get_it_refused(server, client):
    def bad(client, number):
        return client.classify("crash again", model="risky")

    def files_of_stages():
        return [path for path in files_of(server.process) if "suspects" not in path.name]

    client.classify("good")  # A stage makes one of its files in its first batch.
    files = len(files_of_stages())
    with under_load(server.urls, bad, 6, retry_for=0) as load:
        until(lambda: any("this input is refused" in outcome for outcome in load.outcomes))
    client.classify("good")
    until(lambda: len(files_of_stages()) <= files)
    assert "error:" not in server.output


def test_a_long_request_of_quick_items_is_no_hang(server):
    with Client(server.url, retry_for=0) as client:
        assert len(client.infer("risky", {"TEXT": np.array([["slow"]] * 6, object)})["LABEL"]) == 6


def test_the_caller_is_told_the_stage_and_readiness_tells_the_truth(server, folder, client):
    def readiness():
        routes = ("health", "models/other", "models/risky")
        return [requests.get(f"{server.url}/v2/{route}/ready").ok for route in routes]

    (folder / "hold").touch()
    mark = len(server.output)
    with (
        Client(server.urls[1], retry_for=0) as once,
        pytest.raises(Unavailable, match="the stage risky_single died"),
    ):
        once.classify("crash once")
    until(lambda: readiness() == [True, True, False])
    (folder / "hold").unlink()
    server.wait_for("risky_single is ready again", after=mark)
    assert readiness() == [True, True, True]


def test_work_that_has_waited_past_the_pipelines_timeout_gets_503(server):
    tensor = {"name": "TEXT", "datatype": "BYTES", "shape": [256, 1]}

    def post(texts):
        body = {"inputs": [tensor | {"data": texts + ["good"] * (256 - len(texts))}]}
        return requests.post(f"{server.url}/v2/models/risky/infer", json=body).status_code

    with ThreadPoolExecutor(12) as pool:  # Each fills a batch for 1.5 s.
        statuses = list(pool.map(post, [["slow"] * 3] * 12))
    assert set(statuses) == {200, 503}


@pytest.mark.parametrize("protocol", [0, 1], ids=["http", "grpc"])
def test_work_that_its_client_has_given_up_on_is_dropped(server, folder, protocol):
    (folder / "ran").write_text("")
    with (
        Client(server.urls[protocol], timeout=0.7, retry_for=0) as hasty,
        ThreadPoolExecutor(20) as pool,
    ):
        calls = [pool.submit(hasty.classify, "slow", model="risky") for _ in range(20)]
    assert sum(isinstance(call.exception(), Unavailable) for call in calls) >= 15
    time.sleep(0.5)
    with Client(server.url) as client:
        client.classify("good")  # It queues behind whatever is left.
    assert 0 < len((folder / "ran").read_text()) <= 8
