"""A heavy request is answered in the background, while its stage goes on with the others."""

import json
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.kserve import column
from tests.support.plain import ask, chain, model, stages_of, until
from tests.support.server import Server, tritonpipe
from tests.support.tiny_texts import save_text_model
from tritonpipe import Client, InvalidInput, Unavailable

SPEC = "pipelines: {words: {task: token-classification, model: tiny}}"
GATED = """
import os, time

from tritonpipe import InvalidInput
from tritonpipe.stages.backend import triton_model
from tritonpipe.stages.stage import SimpleStage

FOLDER = {folder!r}

class Gated(SimpleStage):
    def __init__(self, context):
        pass

    def answer(self, request):
        x = request.inputs["X"]
        request.defer_if(x >= 100)
        if x >= 100:
            open(FOLDER + "/began", "w").close()
            while os.path.exists(FOLDER + "/hold"):
                time.sleep(0.02)
        if x == 666:
            raise InvalidInput("not that one")
        return {{"Y": x + 1}}

TritonPythonModel = triton_model(Gated)
"""


def add_gated_pipeline(folder):
    repository = model(model(folder / "model_repository", "gated"), "double", "2 * x")
    (repository / "gated" / "1" / "model.py").write_text(GATED.format(folder=str(folder)))
    return chain(repository, "both", "gated", "double")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("heavy")


@pytest.fixture(scope="module")
def server(folder):
    save_text_model(folder / "tiny", "TokenClassification")
    (folder / "pipelines.yaml").write_text(SPEC)
    assert tritonpipe("render", cwd=folder).returncode == 0
    with Server("--repo", add_gated_pipeline(folder)) as running:
        yield running


def hold(folder, pool, client, numbers):
    """Starts heavy requests that last until the file `hold` is removed."""
    (folder / "began").unlink(missing_ok=True)
    (folder / "hold").touch()
    futures = [pool.submit(ask, client, "both", number) for number in numbers]
    until((folder / "began").exists)
    return futures


@pytest.mark.parametrize("protocol", [0, 1], ids=["http", "grpc"])
def test_others_are_answered_while_heavy_requests_run(server, folder, protocol):
    with (
        Client(server.urls[protocol], retry_for=0, timeout=60) as client,
        ThreadPoolExecutor() as pool,
    ):
        first, bad, last = hold(folder, pool, client, [100, 666, 200])
        assert [ask(client, "both", number) for number in range(3)] == [2, 4, 6]
        assert not first.done()
        (folder / "hold").unlink()
        assert (first.result(), last.result()) == (202, 402)
        with pytest.raises(InvalidInput, match="not that one"):
            bad.result()


def test_more_heavy_requests_than_the_backlog_holds_all_get_their_own_answers(server, folder):
    with Client(server.urls[1], retry_for=0, timeout=60) as client, ThreadPoolExecutor(40) as pool:
        futures = hold(folder, pool, client, range(100, 140))
        (folder / "hold").unlink()
        assert [future.result() for future in futures] == list(range(202, 282, 2))


def test_long_texts_get_the_answer_of_the_part_that_the_model_reads(server):
    texts = column("good bad film " * 70_000, "good bad film " * 200)
    with Client(server.url) as client:
        long, short = map(json.loads, client.infer("words", {"TEXT": texts})["RESULT"][:, 0])
    assert long["truncated"]
    assert long["entities"]
    assert [e["end"] for e in long["entities"]] == [e["end"] for e in short["entities"]]
    assert [e["score"] for e in long["entities"]] == pytest.approx(
        [e["score"] for e in short["entities"]], abs=1e-3
    )


def test_a_stage_that_dies_with_a_heavy_request_is_healed(server, folder):
    with Client(server.urls[1], retry_for=0, timeout=6) as hasty, ThreadPoolExecutor() as pool:
        [lost] = hold(folder, pool, hasty, [100])
        stages_of(server)["gated"].kill()
        (folder / "hold").unlink()
        with Client(server.url, retry_for=120) as client:
            assert ask(client, "both", 100) == 202
        assert isinstance(lost.exception(), Unavailable)


@pytest.mark.slow
@pytest.mark.parametrize("protocol", [0, 1], ids=["http", "grpc"])
def test_sigterm_finishes_a_heavy_request(tmp_path, protocol):
    with (
        Server("--repo", add_gated_pipeline(tmp_path)) as running,
        Client(running.urls[protocol], retry_for=0, timeout=60) as client,
        ThreadPoolExecutor() as pool,
    ):
        [heavy] = hold(tmp_path, pool, client, [100])
        running.after(lambda: running.process.send_signal(signal.SIGTERM), "Stopping")
        time.sleep(3)  # Long enough for a stop that overlooks the request to close the queues.
        (tmp_path / "hold").unlink()
        assert heavy.result() == 202
