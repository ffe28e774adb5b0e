"""The API key, the control APIs, and listening beyond loopback."""

import os
from contextlib import suppress

import pytest
import requests
from tritonclient import grpc
from tritonclient.utils import InferenceServerException

from tests.support.kserve import column
from tests.support.plain import ask, model
from tests.support.server import FREE_PORTS, Server, tritonpipe
from tritonpipe import Client, ServerError, Unavailable
from tritonpipe.server.addresses import Addresses
from tritonpipe.server.serving import ServeOptions, serve_repository

KEY = "s3cret:with,signs/+=="
# Just enough of a text pipeline for `classify`.
TEXT_CONFIG = """name: "sentiment" backend: "python" max_batch_size: 1
input { name: "TEXT" data_type: TYPE_STRING dims: [1] }
input { name: "TEXT_PAIR" data_type: TYPE_STRING dims: [1] optional: true }
output { name: "RESULT" data_type: TYPE_STRING dims: [1] }
"""
TEXT_MODEL = """\
import numpy as np, triton_python_backend_utils as triton
RESULT = np.array([['{"labels": [{"label": "FINE", "score": 1}], "truncated": false}']], object)
class TritonPythonModel:
    def execute(self, requests):
        return [triton.InferenceResponse([triton.Tensor("RESULT", RESULT)]) for _ in requests]
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = model(tmp_path_factory.mktemp("guarded"), "a", "x + 1")
    (folder / "sentiment" / "1").mkdir(parents=True)
    (folder / "sentiment" / "config.pbtxt").write_text(TEXT_CONFIG)
    (folder / "sentiment" / "1" / "model.py").write_text(TEXT_MODEL)
    # A secret's file ends in a line end.
    with Server("--repo", folder, env={"TRITONPIPE_API_KEY": f"{KEY}\n"}) as running:
        yield running
        assert "s3cret" not in running.output


@pytest.fixture(params=[0, 1], ids=["http", "grpc"])
def url(server, request):
    return server.urls[request.param]


def test_the_key_opens_inference(url):
    with Client(url, api_key=KEY) as client:
        assert ask(client, "a", 1) == 2


@pytest.mark.parametrize(
    ("key", "problem"), [(None, "needs an API key"), (KEY[:-1], "refused the API key")]
)
def test_without_it_only_inference_is_refused_and_is_not_tried_again(url, key, problem):
    with Client(url, api_key=key) as client:
        assert client.ready()
        assert client.models() == ["a", "sentiment"]
        for text in (b"short", bytes(2**24)):
            with pytest.raises(ServerError, match=f"{problem}.*--api-key") as caught:
                client.infer("sentiment", {"TEXT": column(text)})
            assert not isinstance(caught.value, Unavailable)


def test_a_command_sends_the_key_and_names_a_wrong_one_without_quoting_it(server):
    http, grpc_url = server.urls
    env = os.environ | {"TRITONPIPE_API_KEY": KEY}
    assert "FINE" in tritonpipe("classify", "Good", "--url", grpc_url, env=env).stdout
    done = tritonpipe("classify", "Good", "--url", http, "--api-key=guess", env=env)
    assert (done.returncode, "refused the API key" in done.stderr) == (1, True)
    assert "guess" not in done.stdout + done.stderr


def test_a_grpc_stream_needs_the_key_too(server):
    replies = []
    with grpc.InferenceServerClient(server.grpc) as client:
        client.start_stream(lambda result, error: replies.append(result or error))
        text = grpc.InferInput("TEXT", [1, 1], "BYTES").set_data_from_numpy(column("Good"))
        with suppress(InferenceServerException):  # The refusal may come before the request.
            client.async_stream_infer("sentiment", [text])
        client.stop_stream()
    assert ["restricted" in str(reply) for reply in replies] == [True]


def test_the_key_does_not_open_the_control_apis(server):
    for route in ("repository/models/a/unload", "systemsharedmemory/unregister", "logging"):
        headers = {"x-api-key": KEY, "tritonpipe-key": KEY}
        assert requests.post(f"{server.url}/v2/{route}", headers=headers).status_code == 403
    with grpc.InferenceServerClient(server.grpc) as client:
        with pytest.raises(InferenceServerException, match="restricted"):
            client.unload_model("a", headers={"triton-grpc-protocol-x-api-key": KEY})
        assert client.is_model_ready("a")


@pytest.mark.parametrize("key", ["", "clé"])
def test_a_key_that_would_guard_nothing_or_cannot_be_sent_is_wrong_usage(key):
    done = tritonpipe("serve", *FREE_PORTS, f"--api-key={key}")
    assert (done.returncode, "printable ASCII" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("host", "key", "words"),
    [
        ("localhost", None, []),
        ("0.0.0.0", KEY, ["--docker"]),
        ("0.0.0.0", None, ["--docker", "--api-key"]),
    ],
)
@pytest.mark.server
def test_listening_beyond_loopback_warns_before_anything_starts(tmp_path, host, key, words):
    said = []
    serving = ServeOptions(Addresses(host, 0, 0, 0), show=said.append, api_key=key)
    with pytest.raises(Exception, match="not a folder"), serve_repository(tmp_path / "no", serving):
        pass
    assert [word for word in ("--docker", "--api-key") if word in "".join(said)] == words
