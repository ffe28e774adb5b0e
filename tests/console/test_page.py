"""The page in a real Chromium."""

import base64
import io
import json
import re
import shutil
import subprocess
from contextlib import contextmanager
from urllib.parse import urlsplit

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from tests.support.kserve import Caller, column, refused
from tests.support.plain_server import METADATA, PlainServer, silent_port
from tests.support.relay import Relay
from tritonpipe.console import open_console
from tritonpipe.samples import sample_photos

COFFEE = sample_photos()[0]
MARKUP = "<img src=x onerror=window.ran=1> <b>${7*7}</b> {{value}} **a** @children &lt;"
PATIENCE_MS = 90_000
PHONE = {"width": 390, "height": 800}
# As Triton's metrics.cc names them.
GPU_METRICS = "".join(
    f"# TYPE {name} {kind}\n"
    f'{name}{{gpu_uuid="GPU-f0000000-1111-2222-3333-444444444444"}} {busy}\n'
    f'{name}{{gpu_uuid="GPU-0a000000-1111-2222-3333-444444444444"}} {idle}\n'
    for name, kind, busy, idle in [
        ("nv_gpu_utilization", "gauge", 0.75, 0),
        ("nv_gpu_memory_total_bytes", "gauge", 80 * 2**30, 16 * 2**30),
        ("nv_gpu_memory_used_bytes", "gauge", 20 * 2**30, 0),
        ("nv_gpu_power_usage", "gauge", 412.3, 9.8),
        ("nv_gpu_power_limit", "gauge", 700, 70),
        ("nv_energy_consumption", "counter", 123456.7, 89.1),
    ]
)
QUIET_BROWSER = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]

expect.set_options(timeout=PATIENCE_MS)


class Tab:
    def __init__(self, page):
        self.page = page
        self.result = page.locator("#result")
        self.expected_faults = []

    def choose(self, model, first_input):
        self.enter("Model", model)
        expect(self.page.get_by_role("heading", name=first_input).first).to_be_visible()

    def enter(self, label, text):
        self.fill(label, text)
        self.page.get_by_label(label, exact=True).press("Enter")

    def fill(self, label, text):
        self.page.get_by_label(label, exact=True).fill(text)

    def click(self, name, role="button"):
        self.page.get_by_role(role, name=name, exact=True).click()

    def offered(self, label):
        self.page.get_by_label(label, exact=True).click()
        return self.page.get_by_role("option")

    def upload(self, file):
        self.page.locator("input[type=file]").set_input_files(file)

    def says(self, place, pattern):
        expect(self.page.locator(f"#{place}-status")).to_contain_text(re.compile(pattern))

    def shows(self, found):
        rows = [[d["label"], f"{d['score']:.3f}", *(f"{v:.0f}" for v in d["box"])] for d in found]
        expect(self.result.locator("td")).to_have_text([cell for row in rows for cell in row])

    def wait_until(self, event):
        """Playwright must keep running meanwhile."""
        while not event.is_set():
            self.page.wait_for_timeout(50)

    @contextmanager
    def offline(self):
        """Until one of the page's requests has failed, and then until the block ends."""
        self.expected_faults += ["ERR_INTERNET_DISCONNECTED", "connection to the console broke"]
        self.page.context.set_offline(True)
        expect(self.page.locator("body.offline")).to_be_attached()
        yield
        self.page.context.set_offline(False)
        expect(self.page.locator("body.offline")).not_to_be_attached()

    def copied(self, name):
        self.page.locator(f"#{name}").get_by_role("button", name="Copy").click()
        return self.page.evaluate("navigator.clipboard.readText()")


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium")):
        pytest.skip("needs chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET_BROWSER)


@contextmanager
def opened(browser, url):
    """A tab that, by the end, has asked no other host for anything, and has had no fault."""
    with browser.new_context(permissions=["clipboard-read", "clipboard-write"]) as context:
        context.set_default_timeout(PATIENCE_MS)
        page, asked, faults = context.new_page(), [], []
        page.on("request", lambda request: asked.append(request.url))
        page.on("pageerror", faults.append)
        page.on("console", lambda line: line.type == "error" and faults.append(line.text))
        page.goto(url)
        yield (tab := Tab(page))
        assert page.evaluate("window.ran") is None
        assert not [link for link in asked if not link.startswith((f"{url}/", "data:", "blob:"))]
        assert not [
            fault for fault in faults if not any(e in str(fault) for e in tab.expected_faults)
        ]


@pytest.fixture(scope="module")
def console(console_server):
    with open_console(console_server.url, console_server.metrics, port=0) as url:
        yield url


@pytest.fixture
def tab(browser, console):
    with opened(browser, console) as tab:
        expect(tab.page.get_by_role("heading", name="IMAGE")).to_be_visible()
        yield tab


@pytest.fixture
def triton(console_server):
    with Caller(console_server) as caller:
        yield caller


def test_a_photo_gets_its_boxes_and_the_controls_change_them(tab, triton, tmp_path):
    def found(**parameters):
        return triton.detect("objects", COFFEE.read_bytes(), **parameters)["detections"]

    tab.upload(COFFEE)
    tab.shows(usual := found())
    tab.says("try", r"Done in [\d.]+ m?s")
    source = tab.result.locator("img").get_attribute("src")
    drawn = Image.open(io.BytesIO(base64.b64decode(source.partition(",")[2])))
    change = abs(np.asarray(drawn, int) - np.asarray(Image.open(COFFEE).resize(drawn.size)))
    cup = next(item["box"] for item in usual if item["label"] == "cup")
    x1, y1, x2, y2 = (round(value * drawn.width / 600) for value in cup)
    assert change[y2 - 2 : y2 + 1, x1:x2].mean(axis=(1, 2)).max() > 40  # Its lower edge.
    assert np.median(change[y1:y2, x1:x2]) < 5

    slider = tab.page.get_by_label("range slider for Score threshold")
    expect(slider).to_have_value("0.6")
    tab.page.get_by_label("number input for Score threshold").fill("5")
    expect(tab.result).to_have_text("Nothing was found.")
    slider.fill("0.01")
    tab.shows(more := found(score_threshold=0.01))
    assert len(more) > len(usual)
    tab.page.get_by_label("range slider for IoU threshold").fill("0.1")
    tab.shows(fewer := found(score_threshold=0.01, iou_threshold=0.1))
    assert len(fewer) < len(more)
    tab.page.get_by_label("Only these classes").click()
    tab.click("cup", role="option")
    tab.shows(cups := found(score_threshold=0.01, iou_threshold=0.1, classes="cup"))
    tab.page.keyboard.press("Escape")

    reply = subprocess.check_output(["sh"], input=tab.copied("curl").encode(), cwd=tmp_path)
    outputs = {output["name"]: output["data"] for output in json.loads(reply)["outputs"]}
    assert json.loads(outputs["DETECTIONS"][0])["detections"] == cups


def test_a_bad_file_gets_the_servers_error_and_an_example_then_works(tab):
    tab.click("Run")
    tab.says("try", "Error: IMAGE: choose a picture")
    tab.upload({"name": "notes.jpg", "mimeType": "image/jpeg", "buffer": b"no picture"})
    tab.says("try", r"Error: .*IMAGE\[0\]: not an image.*HTTP 400")
    tab.click("Load an example")
    expect(tab.result).to_contain_text("cup")

    tab.choose("objects_pixels", "PIXELS")  # Its form is like the last, but keeps nothing of it.
    expect(tab.page.locator("#curl")).to_be_hidden()
    expect(tab.result).to_have_text("")
    tab.upload({"name": "empty.png", "mimeType": "image/png", "buffer": b"no picture"})
    tab.says("try", "Error: PIXELS: not an image")

    tab.choose("yolov5", "INPUT")
    tab.click("Load an example")
    expect(tab.result).to_contain_text("cup")


def test_a_sentence_gets_its_labels_and_the_counters_rise(tab, triton):
    sentence = "The plot is thin and the jokes fall flat."
    tab.choose("sentiment", "TEXT_PAIR")
    with tab.offline():
        tab.fill("TEXT", sentence)
    tab.click("Run")
    labels = triton.classify("sentiment", sentence)["labels"]
    assert labels[0]["label"] == "NEGATIVE"
    captions = [text for item in labels for text in (item["label"], f"{item['score']:.1%}")]
    expect(tab.result.locator(".caption span")).to_have_text(captions)
    tab.page.get_by_label("tensors").check()
    expect(tab.result).to_contain_text("SCORE FP32 [1, 1]")

    tab.click("Metrics", role="tab")
    stages = ["sentiment_tokenizer", "sentiment_classifier", "sentiment_labels"]
    expect(tab.page.locator("#stages .caption span:first-child")).to_have_text(stages)
    expect(tab.page.locator("#metrics")).to_contain_text(re.compile(r"CPU\d+%.*Memory.* GiB"))
    row = tab.page.locator("#metrics tr").filter(has=tab.page.get_by_text("sentiment", exact=True))
    successes, failures = (row.locator("td").nth(place) for place in (2, 3))
    [statistics] = triton.client.get_inference_statistics("sentiment").model_stats
    before = statistics.inference_stats
    expect(successes).to_have_text(str(before.success.count))
    failed = int(failures.inner_text())
    for _ in range(3):
        triton.classify("sentiment", sentence)
    with refused("top_labels"):
        triton.classify("sentiment", sentence, top_labels=0)
    expect(successes).to_have_text(str(before.success.count + 3))
    expect(failures).to_have_text(str(failed + 1))


def test_a_model_that_was_not_rendered_takes_a_form_and_a_raw_request(tab):
    tab.choose("mirror", "words")
    tab.fill("words", MARKUP)
    tab.enter("numbers", "1.5, -2")
    expect(tab.result.locator("pre")).to_have_text([MARKUP, "[ 30., -40.]"])

    tab.page.get_by_label("Version").click()
    expect(tab.page.get_by_role("option")).to_contain_text(["latest", "1", "2"])
    tab.click("1", role="option")
    tab.says("try", "Fill in the form")
    tab.click("Run")
    expect(tab.result.locator("pre")).to_have_text([MARKUP, "[ 15., -20.]"])

    tab.enter("words", json.dumps({"labels": [{"label": MARKUP, "score": 0.25}]}))
    expect(tab.result.locator(".caption span")).to_have_text([MARKUP, "25.0%"])
    tab.enter("words", f"fail {MARKUP}")
    tab.says("try", f"Error: .*fail {re.escape(MARKUP)}")
    expect(tab.result).to_have_text("")

    tab.click("Raw request", role="tab")
    tab.click("Send")
    tab.says("raw", r"Done in [\d.]+ m?s: HTTP 200")
    body = json.loads(tab.copied("request"))
    body["inputs"][1] |= {"shape": [2], "data": [7, 8]}
    editor = tab.page.locator("#request .cm-content")
    editor.fill(json.dumps(body))
    tab.click("Send")
    expect(tab.page.locator("#reply")).to_contain_text("[70.0, 80.0]")
    editor.fill("{")
    tab.click("Send")
    tab.says("raw", "Error: failed to parse the request JSON")


def test_a_wrong_port_is_an_error_until_it_is_put_right(tab, console_server):
    tab.says("connection", r"Done in .*triton .* (\d+) of \1 models ready\. objects is ready")
    tab.enter("HTTP port", "http")
    tab.says("connection", "Error: the HTTP port must be from 1 to 65535")
    with silent_port() as port:
        tab.fill("HTTP port", str(port))
        tab.fill("Metrics port", str(port))
        tab.click("Connect")
        refusal = f"Error: no answer from http://127.0.0.1:{port}(/metrics)?: Connection refused"
        tab.says("connection", refusal)
        tab.click("Load an example")
        tab.says("try", refusal)
        tab.click("Metrics", role="tab")
        tab.says("metrics", refusal)
        tab.click("Try it", role="tab")
        tab.enter("HTTP port", console_server.http.rpartition(":")[2])
        tab.says("connection", "objects is ready")
        tab.click("Run")
        expect(tab.result).to_contain_text("cup")


def test_another_kind_of_server_comes_and_goes_without_a_reload_and_the_key_stays_hidden(browser):
    key, server = "never-on-the-page", PlainServer()
    inputs = [METADATA["inputs"][0] | {"name": MARKUP}]
    server.replies["/v2/models/sum"] = (200, METADATA | {"inputs": inputs, "versions": [MARKUP]})
    with server:
        pass
    with (
        open_console(server.url, server.metrics, port=0, api_key=key) as url,
        opened(browser, url) as tab,
    ):
        tab.says("connection", "Error: no answer from")
        with server:
            tab.says("connection", "plain 1.0 .* no model list. Type a model's name")
            tab.choose("sum", MARKUP)
            tab.page.get_by_label("Version").click()
            expect(tab.page.get_by_role("option").last).to_contain_text(MARKUP)
            tab.page.get_by_role("textbox", name=MARKUP).fill("1 2 3")
            tab.click("Run")
            expect(tab.result.locator("pre")).to_have_text("[6]")
        tab.says("connection", "Error: no answer from")
        tab.click("Run")
        tab.says("try", "Error: no answer from")
        with server:
            tab.says("connection", "sum is ready")
            tab.click("Run")
            expect(tab.result.locator("pre")).to_have_text("[6]")
        assert {headers["x-api-key"] for _, headers in server.seen} == {key}
        assert "$TRITONPIPE_API_KEY" in tab.copied("curl")
        served = [tab.page.request.get(f"{url}/{path}").text() for path in ("", "config")]
        assert key not in "".join([tab.page.content(), tab.copied("python"), *served])

        server.replies["/v2/models/sum"] = (200, METADATA | {"inputs": []})
        with server:
            expect(tab.page.get_by_text("lists no inputs for this model")).to_be_visible()


def test_the_page_outlasts_hangs_and_its_metrics_follow_to_a_server_with_gpus(browser, plain):
    plain.replies["/v2/repository/index"] = (200, [{"name": "a_sum", "state": "READY"}])
    with (
        PlainServer() as other,
        open_console(plain.url, plain.metrics, port=0) as url,
        opened(browser, url) as tab,
    ):
        tab.says("connection", "Error: no such route")
        tab.fill("Model", "")
        tab.page.keyboard.type("sum\n")  # The list highlights a_sum.
        tab.says("connection", r"\. sum is ready")
        expect(tab.page.locator("[role=option]")).to_have_count(0)
        with plain.hanging("/v2/models/sum/infer") as reached:
            tab.enter("x", "1 2 3")
            tab.wait_until(reached)
            tab.click("Cancel")
            tab.says("try", "Cancelled")

        other.replies["/v2/models/sum/infer"] = (400, {"error": "from the other"})
        with plain.hanging("/v2/models/sum/infer") as reached, other.hanging("/v2") as connecting:
            tab.click("Run")
            tab.wait_until(reached)
            tab.enter("Address", f"127.0.0.1:{other.port}")
            tab.wait_until(connecting)
            tab.click("Run")
            tab.says("try", "Error: from the other")
        tab.says("connection", f"{other.url}, no model list. sum is ready")
        expect(tab.page.get_by_label("HTTP port")).to_have_value(str(other.port))
        expect(tab.page.get_by_label("Metrics port")).to_have_value(str(other.port + 2))

        other.replies["/metrics"] = (200, GPU_METRICS)
        tab.fill("Metrics port", str(other.port))
        tab.enter("Address", f"127.0.0.1:{other.port}")
        expect(tab.page.get_by_label("Address")).to_have_value("127.0.0.1")
        tab.click("Metrics", role="tab")
        expect(tab.page.locator("#metrics .caption span")).to_have_text(
            [
                *("GPU-0a000000", "0%", "GPU-0a000000 memory", "0.0 of 16.0 GiB"),
                *("GPU-0a000000 power", "10 of 70 W"),
                *("GPU-f0000000", "75%", "GPU-f0000000 memory", "20.0 of 80.0 GiB"),
                *("GPU-f0000000 power", "412 of 700 W"),
            ]
        )


@pytest.mark.slow
def test_connections_that_break_during_a_run_leave_the_page_working(browser, plain):
    with (
        open_console(plain.url, plain.metrics, port=0) as url,
        Relay(urlsplit(url).port) as relay,
        opened(browser, f"http://127.0.0.1:{relay.port}") as tab,
        plain.hanging("/v2/models/sum/infer") as reached,
    ):
        tab.says("connection", "Type a model's name")
        tab.choose("sum", "x")
        tab.enter("x", "1 2")
        tab.wait_until(reached)
        for _ in range(3):  # By then, the stream that would bring the result is open.
            tab.page.wait_for_event("requestfinished", lambda request: "/join" in request.url)
        tab.expected_faults += ["net::ERR_", "connection to the console broke"]
        with relay.cut():
            expect(tab.page.locator("body.offline")).to_be_attached()
        tab.says("try", "Error: the console did not get")
        tab.click("Run")
        expect(tab.result.locator("pre")).to_have_text("[3]")


def test_on_a_phone_a_drag_sends_one_request_and_its_boxes_are_in_view(tab, triton):
    page = tab.page
    page.set_viewport_size(PHONE)
    expect(tab.offered("Model")).to_have_count(12)
    page.keyboard.press("Escape")
    tab.upload(COFFEE)
    expect(tab.result).to_contain_text("cup")
    first, before = tab.result.inner_text(), triton.counts("objects")[0]
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]

    slider = page.get_by_label("range slider for IoU threshold")
    expect(slider).to_have_value("1")
    slider.scroll_into_view_if_needed()
    track = slider.bounding_box()
    page.mouse.move(track["x"] + track["width"] - 5, y := track["y"] + track["height"] / 2)
    page.mouse.down()
    for step in range(14, -1, -1):
        page.mouse.move(track["x"] + track["width"] * step / 15, y)
        page.wait_for_timeout(100)
    page.mouse.up()
    expect(page.locator("#curl")).to_contain_text("iou_threshold")
    assert tab.result.inner_text() != first
    assert triton.counts("objects")[0] == before + 1
    page.get_by_label("Reset to default value").last.click()
    expect(tab.result).to_have_text(first, use_inner_text=True)

    top = page.get_by_label("range slider for Score threshold").bounding_box()["y"]
    picture = tab.result.locator("img").bounding_box()
    assert 0 < picture["y"] + picture["height"] - top < PHONE["height"]
    assert tab.result.locator(".box-caption span").first.bounding_box()["height"] >= 14

    tab.click("Metrics", role="tab")
    expect(page.locator("#metrics td").first).to_be_visible()
    edges = "cells => cells.map(cell => cell.getBoundingClientRect().right)"
    assert max(page.locator("#metrics td").evaluate_all(edges)) <= PHONE["width"]

    tab.click("Try it", role="tab")
    with tab.offline():
        expect(tab.result).to_have_text(first, use_inner_text=True)
    expect(page.locator(".field")).to_contain_text(COFFEE.stem)
    page.locator(".field .file").get_by_label("Clear").click()
    expect(tab.result).to_have_text("")
    expect(page.locator("#curl")).to_be_hidden()

    page.get_by_label("List stages too").check()
    expect(tab.offered("Model").last).to_contain_text("vectors_")
    tab.click("sentiment_labels", role="option")
    expect(page.locator("#form")).to_contain_text("This is a stage of sentiment.")
    expect(page.get_by_role("button", name="Load an example")).to_be_hidden()


def test_each_text_task_has_its_form_and_its_view(tab, triton):
    tab.choose("qa", "the question")
    tab.fill("TEXT", "which film")
    tab.fill("TEXT_PAIR", "bad, a good old film, bad")
    tab.click("Run")
    expect(tab.result.locator("mark")).to_contain_text("good old film")

    tab.choose("relevance", "the query")
    documents = ["good film", "bad film", "bad bad"]
    tab.fill("TEXT", "good")
    tab.fill("TEXT_PAIR", "\n\n".join(documents))
    tab.click("Run")
    pairs = {"TEXT": column(*["good"] * 3), "TEXT_PAIR": column(*documents)}
    order = np.argsort(-triton.infer("relevance", pairs).as_numpy("SCORE").ravel())
    expect(tab.result.locator("td.words")).to_have_text([documents[i] for i in order])

    tab.enter("Model", "vectors")
    expect(tab.page.get_by_label("prompt_name")).to_be_visible()
    expect(tab.page.get_by_role("heading", name="TEXT_PAIR")).to_be_hidden()
    tab.enter("TEXT", "good " * 40)
    expect(tab.result.locator("td").last).to_have_text("16")
    expect(tab.result).to_contain_text("Set long_text to window")
    tab.page.get_by_label("window", exact=True).check()
    expect(tab.result.locator("td").last).to_have_text("42")
    expect(tab.result).not_to_contain_text("too long")

    tab.enter("Model", "topics")
    expect(tab.page.get_by_label("candidate_labels")).to_be_visible()
    tab.click("Load an example")
    expect(tab.result).to_contain_text("cooking")
    options = {"candidate_labels": "good, bad", "hypothesis_template": "film {}"}
    for name, value in {"TEXT": "good film", **options}.items():
        tab.fill(name, value)
    tab.page.get_by_label("multi_label").check()
    labels = triton.classify("topics", "good film", multi_label=True, **options)["labels"]
    captions = [text for item in labels for text in (item["label"], f"{item['score']:.1%}")]
    expect(tab.result.locator(".caption span")).to_have_text(captions)
