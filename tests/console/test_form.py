"""What a form sends and shows, with no browser."""

import json
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from urllib.parse import urlsplit

import pytest

from tests.console.test_snippets import pasted
from tests.support.kserve import Caller, column, refused
from tests.support.plain_server import METADATA
from tests.support.relay import Relay, make_certificate
from tritonpipe.console.connection import ConnectionState
from tritonpipe.console.fields import Entry, Kind, example, example_options, kinds_of
from tritonpipe.console.form_state import FormState
from tritonpipe.console.metrics import read_metrics
from tritonpipe.console.model import ServedModel
from tritonpipe.console.options import options_of
from tritonpipe.console.page.session_state import SessionState
from tritonpipe.console.raw import send_raw, starting_body
from tritonpipe.console.target import Target
from tritonpipe.console.views.boxes import read_boxes
from tritonpipe.contract.settled import ASK, Settled
from tritonpipe.contract.tensors import RESULT, TEXTS
from tritonpipe.vision.coco import COCO80

NUMBERS = [Entry(Kind.NUMBERS, "1 2")]
needs_curl = pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")


class Form:
    def __init__(self, server, name, file_store):
        self.connection = ConnectionState(Target.at(server.url, server.metrics)).choose(name, "")
        self.state = FormState(self.connection.model, file_store)

    def run(self, entries=None, turn=0, **controls):
        """Runs an example unless it is given entries. Returns what is drawn."""
        model = self.state.model
        examples = [example(i, model, kinds_of(i, model, True)[0], turn) for i in model.inputs]
        controls = replace(self.state.start, **{"options": example_options(model)} | controls)
        self.state.run(self.connection, entries or examples, controls)
        return self.state.drawing(controls)


@pytest.mark.parametrize("ending", ["cancel", "clear", "run"])
def test_a_run_that_hangs_is_ended_and_leaves_nothing(plain, file_store, ending):
    form = Form(plain, "sum", file_store)
    state = form.state
    with ThreadPoolExecutor() as pool, plain.hanging("/v2/models/sum/infer") as reached:
        hung = pool.submit(state.run, form.connection, [Entry(Kind.NUMBERS, "9")], state.start)
        assert reached.wait(60)
        form.run(NUMBERS) if ending == "run" else getattr(state, ending)()
        assert hung.result(60) is False
    said = {"cancel": "Cancelled.", "clear": "Fill in the form", "run": "Done in"}
    assert str(state.status).startswith(said[ending])
    assert "[3]" in form.run(NUMBERS)


def test_a_poll_that_hangs_neither_holds_up_a_choice_nor_undoes_it(plain, tmp_path):
    session = SessionState(Target.at(plain.url, plain.metrics), tmp_path)
    began, release = threading.Event(), threading.Event()

    def hang(connection):
        began.set()
        release.wait(60)
        return connection

    with ThreadPoolExecutor() as pool:
        poll = pool.submit(session.change, hang, by_user=False)
        began.wait(60)
        session.change(lambda connection: connection.choose("sum", ""), by_user=True)
        release.set()
    assert (poll.result(), session.connection.name) == (None, "sum")


def test_no_tab_can_remove_the_files_of_another(tmp_path):
    one, other = (SessionState(Target.at("a.test", "a.test"), tmp_path) for _ in range(2))
    file = one.file_store.keep("request.bin", b"\0")
    theirs = [other.file_store.keep("request.bin", bytes([number])) for number in range(99)]
    other.close()
    assert (file.exists(), theirs[-1].exists()) == (True, False)


def test_the_sliders_start_at_what_the_pipeline_uses_and_send_nothing_there(
    console_server, file_store
):
    form = Form(console_server, "objects", file_store)
    assert (form.state.start.score_threshold, form.state.start.iou_threshold) == (0.6, 1)  # No NMS.
    first = form.run()
    assert form.run(iou_threshold=0) != first
    assert form.run() == first
    assert "threshold" not in form.state.curl


def test_asking_a_stage_what_it_settled_is_no_failure_and_ends_an_ensemble(console_server):
    target = Target.at(console_server.url, console_server.metrics)
    before = read_metrics(target)[0].of("objects_postprocess").failures
    assert ConnectionState(target).refreshed().model.settled == Settled(iou_threshold=1)
    assert read_metrics(target)[0].of("objects_postprocess").failures == before
    with Caller(console_server) as triton, refused("{}"):
        triton.infer("sentiment", {"TEXT": column("a")}, **{ASK: True})


def test_a_threshold_follows_a_reload_and_one_that_is_unknown_is_not_made_up(plain, file_store):
    def configure(iou):
        stated = {"min_width": "0", "score_threshold": "0.3", "iou_threshold": iou}
        parameters = {key: {"string_value": value} for key, value in stated.items()}
        plain.replies["/v2/models/sum/config"] = (200, {"parameters": parameters})

    configure("auto")
    form = Form(plain, "sum", file_store)
    assert form.state.start.iou_threshold is None
    configure("0.6")
    assert form.connection.refreshed().model.settled.iou_threshold == 0.6


@needs_curl
def test_the_snippets_for_yolov5_give_the_boxes_on_the_page(console_server, file_store, tmp_path):
    form = Form(console_server, "yolov5", file_store)
    drawn = form.run(classes=[str(COCO80.index("cup"))])
    assert not form.state.needs_rerun(replace(form.state.start, classes=["cup"]))  # The same class.
    curl, python = pasted(form.state, tmp_path)
    [text] = curl["outputs"][0]["data"]
    assert text in python
    found = json.loads(text)
    assert set(found["label_ids"]) == {COCO80.index("cup")}
    assert [list(item.box) for item in read_boxes(form.state.scene)] == found["boxes"]
    assert drawn.count('class="box-caption"') == len(found["boxes"])


def test_the_page_says_when_it_hides_boxes_that_the_snippets_give(plain, file_store):
    outputs = [
        {"name": "boxes", "datatype": "FP32", "shape": [1, 4], "data": [1, 2, 3, 4]},
        {"name": "scores", "datatype": "FP32", "shape": [1], "data": [0.25]},
    ]
    plain.replies["/v2/models/sum"] = (200, METADATA | {"outputs": outputs})
    plain.replies["/v2/models/sum/infer"] = (200, {"outputs": outputs})
    form = Form(plain, "sum", file_store)
    assert "hidden boxes" not in form.run(NUMBERS)
    assert "hidden boxes" in form.run(NUMBERS, score_threshold=0.5)


def test_an_empty_text_is_not_sent_and_a_long_one_is_cut_or_read_in_windows(
    console_server, file_store
):
    form = Form(console_server, "sentiment", file_store)
    for blank in ("", " \n", "\u200b"):
        assert not form.run([Entry(Kind.TEXT, blank)] * 2)
        assert str(form.state.status) == "Error: TEXT: type a text"
    assert "POSITIVE" in form.run([Entry(Kind.TEXT, "good"), Entry(Kind.TEXT, "\u200b")])
    long = [Entry(Kind.TEXT, "good " * 520), Entry(Kind.TEXT)]
    assert "only its start. Set long_text to window" in form.run(long)
    assert "only its start" not in form.run(long, options={"long_text": "window"})
    assert "Done" in str(form.state.status)


def test_a_form_takes_only_the_texts_that_its_task_reads(console_server, file_store):
    def fields(name):
        model = Form(console_server, name, file_store).state.model
        return {tensor.name: kinds_of(tensor, model, True) for tensor in model.inputs}

    assert fields("vectors") == fields("topics") == {"TEXT": (Kind.TEXT,)}
    assert fields("sentiment") == fields("qa") == dict.fromkeys(["TEXT", "TEXT_PAIR"], (Kind.TEXT,))


def test_a_task_offers_its_own_options_with_the_pipelines_defaults():
    def offered(task, **settings):
        model = ServedModel("m", TEXTS, (RESULT,), task=task, settings=settings)
        return {option.name: option.default for option in options_of(model)}

    assert offered("fill-mask") == {"top_labels": "5"}
    assert offered("question-answering")["long_text"] == "window"
    assert offered("text-embedding", long_text="window")["long_text"] == "window"
    zero_shot = offered("zero-shot-classification", multi_label="true")
    assert zero_shot.keys() >= {"candidate_labels", "hypothesis_template"}
    assert zero_shot["multi_label"] == "true"


@needs_curl
@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_an_https_server_works_once_its_certificate_is_trusted(
    console_server, file_store, tmp_path, monkeypatch
):
    certificate = make_certificate(tmp_path)
    with (
        Relay(urlsplit(console_server.url).port, certificate) as front,
        Relay(urlsplit(console_server.metrics).port, certificate) as metrics,
    ):
        url = f"https://localhost:{front.port}"
        target = Target.at(url, f"https://localhost:{metrics.port}/metrics")
        assert "certificate is not trusted" in ConnectionState(target).refreshed().status.text
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        misnamed = replace(target, url=url.replace("localhost", "127.0.0.1"))
        assert "mismatch" in ConnectionState(misnamed).refreshed().status.text

        form = Form(console_server, "sentiment", file_store)
        form.connection = ConnectionState(target).choose("sentiment", "")
        assert "POSITIVE" in form.run()
        assert url in form.state.curl
        curl, python = pasted(form.state, tmp_path, SSL_CERT_FILE="")  # A shell of its own.
        assert ["POSITIVE"] in [output["data"] for output in curl["outputs"]]
        assert "LABEL [[b'POSITIVE']]" in python
        assert read_metrics(target)[0].of("sentiment_labels").successes >= 3


@needs_curl
@pytest.mark.parametrize("name", ["vectors", "relevance", "qa", "topics", "gaps"])
def test_each_text_task_has_examples_and_snippets_that_run(
    console_server, file_store, tmp_path, name
):
    form = Form(console_server, name, file_store)
    for turn in range(2):
        assert "<h3>RESULT" not in form.run(turn=turn)
        assert not form.state.status.failed, form.state.status
    curl, python = pasted(form.state, tmp_path)
    for output in curl["outputs"]:
        shown = form.state.scene.outputs[output["name"]].ravel().tolist()
        if output["datatype"] == "BYTES":
            assert output["data"] == [text.decode() for text in shown]
        else:
            assert output["data"] == pytest.approx(shown, abs=1e-5)
        assert output["name"] in python
    assert not send_raw(form.connection.target, name, "", starting_body(form.state.model))[1].failed
