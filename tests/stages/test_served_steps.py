"""Custom steps and a hand edit, in a rendered repository on a real Triton."""

import base64
import io
import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
import urllib3
from PIL import Image
from tritonclient.utils import InferenceServerException

from tests.support import ROOT, planted
from tests.support.kserve import Caller, column, refused
from tests.support.server import Server, tritonpipe
from tritonpipe import Client, Entities

SPEC = """
pipelines:
  red:
    task: detection
    model: net.torchscript
    head: yolov8
    input_size: 320
    labels: names.txt
    before: mine.py:mirror
    after:
      - {function: blur.py:blur_persons, outputs: {BLURRED: BYTES, PERSONS: INT32}}
      - mine.py:renumber
  names:
    task: token-classification
    model: dslim/bert-base-NER
    before: clean.py:clean
    after: {function: mine.py:redact, outputs: {REDACTED: BYTES}}
"""
MINE = """
from dataclasses import replace

def mirror(image):
    return image[:, ::-1]

def renumber(detections):
    found = [replace(item, class_id=40) for item in detections.detections]
    return replace(detections, detections=found)

def redact(text, result):
    for entity in reversed(result.entities):
        text = text[: entity.start] + entity.label + text[entity.end :]
    return None if "forget" in text else text
"""
PIXELS = planted.red_rectangle(240, 320, (20, 40, 120, 200))
MIRRORED_BOX = [200, 40, 300, 200]
Image.fromarray(PIXELS).save(FILE := io.BytesIO(), "PNG")


pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::torch.jit.TracerWarning")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("steps")
    for name in ("blur.py", "clean.py"):
        shutil.copy(ROOT / "examples" / "steps" / name, folder)
    files = {"pipelines.yaml": SPEC, "mine.py": MINE, "names.txt": "nothing\nperson\nother"}
    for name, text in files.items():
        (folder / name).write_text(text)
    network = torch.jit.trace(planted.Planted(planted.yolov8), torch.zeros(1, 3, 320, 320))
    network.save(folder / "net.torchscript")
    assert tritonpipe("render", cwd=folder).returncode == 0

    config = folder / "model_repository" / "red_postprocess" / "config.pbtxt"
    config.write_text(config.read_text().replace('"0.5"', '"0.8"'))
    with Server("--repo", folder / "model_repository") as running:
        yield running


@pytest.fixture
def triton(server):
    with Caller(server) as caller:
        yield caller


def test_a_threshold_edited_by_hand_takes_effect(triton):
    assert triton.detect("red", FILE.getvalue())["detections"] == []
    [found] = triton.detect("red", FILE.getvalue(), score_threshold=0.5)["detections"]
    assert found["score"] == planted.SCORE


@pytest.mark.parametrize(
    ("model", "inputs"),
    [("red", {"IMAGE": column(FILE.getvalue())}), ("red_pixels", {"PIXELS": PIXELS[None]})],
)
def test_steps_run_before_and_after_a_detector(triton, model, inputs):
    reply = triton.infer(model, inputs, score_threshold=0.5).as_numpy
    [found] = json.loads(reply("DETECTIONS")[0, 0])["detections"]
    assert found["box"] == pytest.approx(MIRRORED_BOX, abs=1)
    assert found["class_id"] == reply("CLASS_IDS").item() == 40
    assert reply("PERSONS").item() == 1
    blurred = np.asarray(Image.open(io.BytesIO(reply("BLURRED")[0, 0])))
    assert blurred[120, 250, 0] > 200 > 50 > blurred[120, 70, 0]


def test_the_client_and_the_command_give_the_outputs_of_steps(server, tmp_path):
    with Client(server.url) as client:
        results = [client.detect(PIXELS, model="red", score_threshold=0.5)]
        results += client.run("red", [FILE.getvalue(), PIXELS * 0], score_threshold=0.5)
        [named] = client.run("names", ["Ada Lovelace wrote."])
    assert [result.outputs["PERSONS"] for result in results] == [1, 1, 0]
    assert Image.open(io.BytesIO(results[0].outputs["BLURRED"])).size == (320, 240)
    assert (type(named), named.outputs) == (Entities, {"REDACTED": "PER wrote."})

    (file := tmp_path / "red.png").write_bytes(FILE.getvalue())
    done = tritonpipe("detect", file, "--json", "--score-threshold=0.5", "--url", server.url)
    outputs = json.loads(done.stdout)["outputs"]
    assert base64.b64decode(outputs.pop("BLURRED")) == results[1].outputs["BLURRED"]
    assert outputs == {"PERSONS": 1}


def test_a_step_whose_outputs_nobody_asks_for_does_not_run(triton):
    before = triton.counts("red_blur_persons")
    triton.infer("red", {"IMAGE": column(FILE.getvalue())}, ["DETECTIONS"])
    assert (triton.counts("red_blur_persons") == before).all()


def test_steps_run_around_a_per_token_task(triton):
    texts = column("<b>Angela Merkel</b> lives in&nbsp;Berlin.", "<p>Nobody</p>")
    reply = triton.infer("names", {"TEXT": texts}).as_numpy
    assert reply("REDACTED").tolist() == [[b"PER lives in LOC."], [b"Nobody"]]
    assert json.loads(reply("RESULT")[0, 0])["entities"][0]["start"] == 0


def test_a_step_fails_its_own_request_alone_and_never_hangs(triton):
    def outcome(text):
        try:
            return triton.infer("names", {"TEXT": column(text)}).as_numpy("REDACTED").item()
        except InferenceServerException as error:
            return error

    with ThreadPoolExecutor(12) as pool:
        outcomes = list(pool.map(outcome, ["fine", "<br>", "forget it"] * 4))
    assert outcomes[::3] == [b"fine"] * 4
    for error in outcomes[1::3]:
        assert error.status() == "StatusCode.INVALID_ARGUMENT" and "clean.py:clean" in str(error)
    for error in outcomes[2::3]:
        assert "mine.py:redact: output REDACTED is declared but was not produced" in str(error)


def test_parameters_that_cannot_be_read_fail_their_request(server, triton):
    with refused("parameter anything: expected a finite number"):
        triton.classify("names", "Paris", anything=float("nan"))
    text = {"name": "TEXT", "datatype": "BYTES", "shape": [1, 1], "data": ["Paris"]}
    body = json.dumps({"inputs": [text], "parameters": {"a": "?"}}).encode().replace(b"?", b"\xff")
    answer = urllib3.request("POST", f"{server.url}/v2/models/names/infer", body=body, timeout=60)
    assert (answer.status, b"can't be read" in answer.data) == (400, True)
    assert triton.classify("names", "I saw Paris.")["entities"]


@pytest.mark.parametrize("output", ["DETECTIONS", "BOXES", "BLURRED", "PERSONS"])
def test_any_output_can_be_asked_for_alone(triton, output):
    inputs = {"IMAGE": column(FILE.getvalue())}
    alone, among = (triton.infer("red", inputs, asked).as_numpy(output) for asked in ([output], []))
    assert alone.tolist() == among.tolist()
