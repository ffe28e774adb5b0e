"""Seldon's MLServer: a real KServe v2 server that is not Triton."""

import json
import shutil
import subprocess
import time
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from tests.console.test_connection import connected
from tests.console.test_snippets import pasted, run_form
from tests.support.plain_server import METADATA, silent_port
from tritonpipe.console.fields import Entry, Kind
from tritonpipe.console.metrics import read_metrics
from tritonpipe.console.raw import send_raw, starting_body
from tritonpipe.errors import ServerError

MODEL = """
from mlserver import MLModel
from mlserver.types import InferenceResponse, ResponseOutput

class Sum(MLModel):
    async def predict(self, request):
        data = [sum(request.inputs[0].data)]
        total = ResponseOutput(name="total", datatype="INT32", shape=[1], data=data)
        return InferenceResponse(model_name=self.name, outputs=[total])
"""


@pytest.fixture(scope="module")
def ml_server(tmp_path_factory):
    if not (program := shutil.which("mlserver")):
        pytest.skip("needs mlserver on the PATH, from an environment of its own")
    with ExitStack() as held:
        http, grpc, metrics = (held.enter_context(silent_port()) for _ in range(3))
    folder = tmp_path_factory.mktemp("mlserver")
    ports = {"http_port": http, "grpc_port": grpc, "metrics_port": metrics}
    settings = {"host": "127.0.0.1", "parallel_workers": 0, **ports}
    model = {key: METADATA[key] for key in ("name", "inputs", "outputs")}
    model |= {"implementation": "summing.Sum", "parameters": {"version": "v1.0"}}
    (folder / "settings.json").write_text(json.dumps(settings))
    (folder / "model-settings.json").write_text(json.dumps(model))
    (folder / "summing.py").write_text(MODEL)
    host = "http://127.0.0.1"
    server = SimpleNamespace(url=f"{host}:{http}", metrics=f"{host}:{metrics}/metrics")
    with subprocess.Popen([program, "start", folder], cwd=folder) as process:
        try:
            while "sum is ready" not in connected(server).status.text:
                assert process.poll() is None
                time.sleep(0.2)
            yield server
        finally:
            process.kill()


def test_its_models_and_versions_are_listed_and_its_metrics_are_not_taken_for_tritons(ml_server):
    connection = connected(ml_server)
    assert connection.status.text.startswith("mlserver ")
    assert (connection.catalogue.models(), connection.versions()) == ({"sum": True}, {"v1.0": True})
    assert "not found" in connection.choose("other", "").status.text
    with pytest.raises(ServerError, match=r"gave no Triton metrics \(HTTP 200"):
        read_metrics(connection.target)


def test_the_form_its_snippets_and_a_raw_request_are_answered(ml_server, file_store, tmp_path):
    state = run_form(ml_server, file_store, "sum", {"x": Entry(Kind.NUMBERS, "1 2 4")})
    assert "[7]" in state.drawing(state.start)
    curl, python = pasted(state, tmp_path)
    assert curl["outputs"][0]["data"] == [7]
    assert python.endswith("total [7]\n")
    reply, _ = send_raw(connected(ml_server).target, "sum", "v1.0", starting_body(state.model))
    assert json.loads(reply)["outputs"][0]["data"] == [1]
