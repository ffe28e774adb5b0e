"""Every client command, with no server running: each starts its own from the spec."""

import json
import warnings

import pytest
import torch
import yaml

from tests.support import planted, videos
from tests.support.pictures import encoded
from tests.support.server import tritonpipe
from tests.support.tiny_texts import save_text_model

BOX = (32, 16, 96, 80)
PICTURE = planted.red_rectangle(96, 128, BOX)

pytestmark = pytest.mark.server


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A detector of red rectangles, a classifier that says LABEL_1, and a regression model."""
    folder = tmp_path_factory.mktemp("private")
    with warnings.catch_warnings(action="ignore"):
        network, blank = planted.Planted(planted.yolov5), torch.zeros(1, 3, 640, 640)
        names = repr(dict(enumerate(planted.LABELS)))
        planted.save_onnx(network, blank, folder / "red.onnx", ["output0"], names=names)
    save_text_model(folder / "mood", logits=[-1.0, 2.0])
    save_text_model(folder / "stars", logits=[4.2, -0.5], problem_type="regression")
    pipelines = {
        "red": {"task": "detection", "model": "red.onnx", "head": "yolov5"},
        "sentiment": {"task": "text-classification", "model": "mood"},
        "stars": {"task": "text-classification", "model": "stars"},
    }
    (folder / "pipelines.yaml").write_text(yaml.safe_dump({"pipelines": pipelines}))
    (folder / "0.png").write_bytes(encoded(PICTURE))
    (folder / "dev.csv").write_text("text,label\ngood,1\nbad,0")
    return folder


def run(folder, *arguments, status=0, **options):
    done = tritonpipe(*arguments, "--spec=pipelines.yaml", cwd=folder, **options)
    assert (done.returncode, "private server" in done.stderr) == (status, True), done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()], done.stderr


def boxes(result):
    return [found["box"] for found in result["detections"]]


def test_video(folder):
    videos.make(folder / "red.mp4", [PICTURE] * 3)
    frames, _ = run(folder, "video", "red.mp4", "--json", "--count=red", "--out=out.mp4")
    assert [boxes(frame) for frame in frames] == [[pytest.approx(BOX, abs=4)]] * 3


@pytest.mark.slow
def test_detect(folder):
    [found], _ = run(folder, "detect", "0.png", "--json")
    assert boxes(found) == [pytest.approx(BOX, abs=1)]


@pytest.mark.slow
def test_classify(folder):
    [result], _ = run(folder, "classify", "good", "--model=stars", "--json")
    assert [entry["score"] for entry in result["labels"]] == pytest.approx([4.2, -0.5])


@pytest.mark.slow
def test_stream(folder):
    request = b'{"request_id": 1, "token_ids": [2, 5, 3], "attention_mask": [1, 1, 1]}'
    (folder / "requests").write_bytes(request)
    replies, _ = run(folder, "stream", "requests")
    assert replies == [{"request_id": 1, "predictions": [-1, 2]}]


@pytest.mark.slow
@pytest.mark.parametrize("model", ["red", "red_pixels", "sentiment"])
def test_bench(folder, model):
    [report], _ = run(
        folder, "bench", "--model", model, "--seconds=0.5", "--concurrency=1", "--json"
    )
    assert (report["model"], report["errors"]) == (model, 0)


@pytest.mark.slow
def test_eval_of_a_classifier(folder):
    [scores], _ = run(folder, "eval", "--file=dev.csv", "--json")
    assert scores["confusion"] == [[0, 1], [0, 1]]
    _, said = run(folder, "eval", "--file=dev.csv", "--model=stars", status=1)
    assert "has no accuracy" in said


@pytest.mark.slow
def test_eval_of_a_detector_with_most_pictures_missing(folder):
    truth = {
        "images": [{"id": n, "file_name": f"{n}.png"} for n in range(30)],
        "categories": [{"id": 1, "name": "red"}],
        "annotations": [
            {"image_id": n, "category_id": 1, "bbox": [32, 16, 64, 64]} for n in range(30)
        ],
    }
    (folder / "truth.json").write_text(json.dumps(truth))
    arguments = ("--annotations=truth.json", "--images=.", "--json")
    [scores], said = run(folder, "eval", *arguments, status=1)
    assert (scores["images"], scores["failed"], scores["ap50"]) == (1, 29, pytest.approx(1))
    assert "only 1 of the 30 pictures" in said
