"""SIGTERM, with requests in flight whose work can't be seen from outside the stage."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.plain import ask, chain, model, under_load, until
from tests.support.server import Server
from tritonpipe import Client

pytestmark = pytest.mark.server

CALL = """reply = triton.InferenceRequest(
            model_name="inner", requested_output_names=["Y"], inputs=[triton.Tensor("X", x)]
        ).exec()
        x = reply.output_tensors()[0].as_numpy()"""


def held(folder, name, then=""):
    """A model that waits for a file as an idle one waits for work: on a lock, with no CPU."""
    top = f"""import threading
def hold():
    open({str(folder / f"began_{name}")!r}, "w")
    while not os.path.exists({str(folder / "go")!r}): threading.Event().wait(1)"""
    return model(folder / "m", name, top=top, first=f"hold()\n        {then}")


def terminate(server):
    server.process.terminate()
    server.wait_for("Stopping")
    with Client(server.url) as probe:
        assert not probe.ready()


def test_grpc_requests_finish_in_nested_ensembles_and_in_a_model_that_calls_one(tmp_path):
    repository = held(tmp_path, "first")
    held(tmp_path, "caller", then=CALL)
    chain(model(repository, "next", "x + 1"), "inner", "next")
    chain(repository, "outer", "first", "inner")
    with Server("--repo", repository) as server, ThreadPoolExecutor() as pool:
        with Client(server.urls[1], retry_for=0) as client:
            answers = pool.map(lambda name: ask(client, name, 1), ["outer", "caller"])
            until(lambda: len(list(tmp_path.glob("began_*"))) == 2)
            terminate(server)
            time.sleep(1.5)  # Left to itself, Triton would by now have closed every queue.
            (tmp_path / "go").touch()
            assert list(answers) == [2, 2]
        assert server.process.wait(60) == 0


@pytest.mark.slow
def test_under_steady_grpc_load_a_request_is_answered_or_refused_before_its_first_step(tmp_path):
    for name in ("a", "b", "c"):
        model(tmp_path, name, "x + 1", first="time.sleep(0.01)")
    with Server("--repo", chain(tmp_path, "all", "a", "b", "c")) as server:
        grpc = server.urls[1:]
        with under_load(grpc, lambda c, x: ask(c, "all", x) - x, 8, retry_for=0) as load:
            terminate(server)
            assert server.process.wait(60) == 0
    assert all(outcome == 3 or outcome.startswith("Un") for outcome in load.outcomes)
    assert not any("stopped accepting" in str(outcome) for outcome in load.outcomes)


@pytest.mark.slow
def test_an_open_http_connection_is_answered_while_in_use_and_cuts_no_long_request(tmp_path):
    repository = chain(model(held(tmp_path, "first"), "next", "x + 1"), "both", "first", "next")
    with Server("--repo", repository) as server, ThreadPoolExecutor() as pool:
        with Client(server.url, retry_for=0) as http, Client(server.urls[1], retry_for=0) as grpc:
            answer = pool.submit(ask, grpc, "both", 1)
            until((tmp_path / "began_first").exists)
            assert ask(http, "next", 1) == 2
            terminate(server)
            for _ in range(9):
                time.sleep(1)
                assert ask(http, "next", 1) == 2
            time.sleep(11)  # Longer than `serve` waits for an idle connection.
            (tmp_path / "go").touch()
            assert answer.result() == 2
            until(lambda: not http.ready())
        assert server.process.wait(60) == 0
