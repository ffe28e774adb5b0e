import json
from dataclasses import replace

import pytest

from tests.support.plain_server import PlainServer
from tritonpipe.console.connection import ConnectionState
from tritonpipe.console.fields import Entry, Kind, kinds_of
from tritonpipe.console.form_state import FormState
from tritonpipe.console.raw import send_raw, starting_body
from tritonpipe.console.target import Target

INFER = "/v2/models/sum/infer"


def connected(server, key=None):
    return ConnectionState(Target.at(server.url, server.metrics, key)).refreshed()


def test_where_the_index_is_restricted_the_statistics_list_the_models(console_server):
    connection = connected(console_server)
    assert connection.catalogue.models().keys() >= {"digest", "objects", "sentiment_labels"}
    pipelines = connection.catalogue.models().keys() - connection.catalogue.stages.keys()
    assert pipelines == {
        *("analyze", "objects", "objects_pixels", "yolov5", "digest", "mirror"),
        *("sentiment", "vectors", "relevance", "qa", "topics", "gaps"),
    }
    assert connection.choose("mirror", "").versions() == {"1": True, "2": True}
    assert connection.model.stages == (
        "objects_preprocess",
        "objects_detector",
        "objects_postprocess",
    )
    assert connection.choose("sentiment", "").model.task == "text-classification"
    bgr = connection.choose("yolov5", "").model
    assert (bgr.score_threshold, kinds_of(bgr.inputs[0], bgr, True)[0]) == (0.25, Kind.BGR)
    unknown = connection.choose("nothing", "")
    assert unknown.model is None
    assert "unknown model: 'nothing'" in str(unknown.status)


@pytest.mark.parametrize(
    "name", ["objects", "yolov5", "sentiment", "sentiment_classifier", "digest"]
)
def test_the_raw_body_is_accepted_as_it_is_filled_in(console_server, name):
    connection = connected(console_server).choose(name, "1")
    reply, status = send_raw(connection.target, name, "1", starting_body(connection.model))
    assert not status.failed, status
    assert len(json.loads(reply)["outputs"]) == len(connection.model.outputs)


def test_an_open_index_tells_what_is_not_ready(plain):
    index = [
        {"name": "broken", "version": "1", "state": "UNAVAILABLE"},
        {"name": "sum", "version": "10", "state": "LOADING"},
        {"name": "sum", "version": "2", "state": "READY"},
        {"name": "unloaded"},
    ]
    plain.replies["/v2/repository/index"] = (200, index)
    connection = connected(plain)
    assert connection.catalogue.models() == {"broken": False, "sum": True, "unloaded": False}
    assert list(connection.versions().items()) == [("1", True), ("2", True), ("10", False)]
    assert connection.status.text.endswith("1 of 3 models ready. sum is ready.")
    plain.replies["/v2/models/sum/ready"] = (400, "")
    assert connection.refreshed().status.text.endswith("sum is not ready.")


def test_changing_server_keeps_the_model_unless_the_new_one_lacks_it(plain, console_server):
    there = connected(plain).choose("sum", "")
    assert there.move(there.target).model == there.model
    assert there.move(connected(console_server).target).model.name == "objects"


@pytest.mark.parametrize("path", ["/v2", "/v2/models/sum"])
@pytest.mark.parametrize("body", ["<html>", [1], {"inputs": [{"name": "x"}]}, None])
def test_a_server_of_some_other_kind_is_an_error(plain, path, body):
    plain.replies[path] = (200, body)
    status = connected(plain).choose("sum", "").status
    assert status.failed
    assert "does not answer as a KServe v2 server" in status.text


def test_the_key_follows_no_redirect_and_is_not_quoted_from_an_error(plain):
    target = connected(plain, "secret").target
    with PlainServer() as other:
        plain.replies[INFER] = (307, "", ("Location", other.url + INFER))
        assert "HTTP 307" in send_raw(target, "sum", "", "{}")[1].text
    assert not other.seen
    plain.replies[INFER] = (403, {"error": "secret is wrong"})
    reply, status = send_raw(target, "sum", "", "{}")
    assert str(status) == "Error: [the API key] is wrong (HTTP 403)"
    assert "secret" not in reply


def test_only_a_control_that_has_moved_since_the_last_run_starts_another(
    console_server, file_store
):
    connection = connected(console_server)
    state = FormState(connection.model, file_store)
    moved = replace(state.start, classes=["cup"])
    assert not state.needs_rerun(moved)
    no_file = [Entry(kinds_of(connection.model.inputs[0], connection.model, True)[0])]
    state.run(connection, no_file, state.start)
    assert (state.needs_rerun(state.start), state.needs_rerun(moved)) == (False, True)
