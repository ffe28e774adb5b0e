"""Exported networks and users' parsers, served from a repository that has been moved."""

import json
import shutil
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import yaml
from tritonclient.utils import InferenceServerException

from tests.support import ROOT, planted
from tests.support.in_process import probe_ahead
from tests.support.kserve import Caller, assert_detections, column
from tests.support.pictures import encoded, noise
from tests.support.planted import CLASS_ID, SCORE, red_rectangle
from tests.support.seeded import SIDE, SeededYolo
from tests.support.server import Server, tritonpipe

PARSER = """
def parse(outputs, size):
    if size.width == 13:
        raise KeyError("unlucky")
    if size.width == 14:
        return [{"class_id": 1, "score": 0.9, "box": "everywhere"}]
    if size.width == 15:
        return None
    row = outputs["rows"][0]
    found = {"class_id": row[5], "score": row[4], "box": size.from_input(row[:4])}
    return [found, found | {"score": 0.6}, found | {"class_id": 2, "score": 0.1}]
"""
HEADS = {
    "v5": {"model": "w/yolov5.onnx", "fastdeploy": ["bgr"], "fastdeploy_channels": "BGR"},
    "v8": {"model": "w/yolov8.torchscript"},
    "x": {"model": "w/yolox.onnx", "labels": "names.txt"},
    "e2e": {"model": "w/e2e.pt2", "labels": "names.txt"},
    "detr": {"model": "w/detr.onnx", "head": "detr", "labels": "names.txt"},
    "rtdetr": {"model": "w/rtdetr.pt2", "head": "rtdetr", "labels": "names.txt"},
    "tf": {"model": "w/tf_ssd.onnx", "labels": "names.txt"},
    "ssd": {"model": "w/ssd.pt", "labels": "four.txt"},
    "own": {
        "model": "w/e2e.pt2",
        "head": "raw",
        "resize": "letterbox",
        "parser": "model.py:parse",
        "outputs": [{"name": "rows", "dims": [300, 6]}],
        "labels": "names.txt",
    },
}
SEEDED = {
    "model": "w/seeded.torchscript",
    "head": "yolov8",
    "input_size": SIDE,
    "labels": "names.txt",
    "precision": "fp32",
    "score_threshold": 0.5,
    "iou_threshold": 0.3,
    "top_k": 300,
    "fastdeploy": ["seeded_yolov5", "seeded_ppdet"],
}
NOISE = np.stack([noise(SIDE, SIDE, seed) for seed in range(3)])
PICTURES = {
    "wide": (120, 290, (30, 20, 250, 70)),
    "tall": (281, 97, (10, 100, 60, 270)),
    "square": (200, 200, (0, 50, 120, 200)),
}


@pytest.fixture(scope="module")
def triton(tmp_path_factory):
    home = tmp_path_factory.mktemp("heads") / "first"
    (home / "w").mkdir(parents=True)
    with warnings.catch_warnings(action="ignore"):
        planted.save_all(home / "w")
        SeededYolo().save(home / SEEDED["model"])
    (home / "names.txt").write_text("\r\n".join(planted.LABELS), "utf-8-sig")
    (home / "four.txt").write_text("\n".join([*planted.LABELS, "more"]))
    (home / "model.py").write_text(PARSER)
    example = ROOT / "examples" / "deepstream"
    shutil.copy(example / "ssd_parser.py", home)
    deepstream = yaml.safe_load((example / "pipelines.yaml").read_text())["pipelines"]["objects"]
    pipelines = {name: {"task": "detection", **keys} for name, keys in HEADS.items()}
    pipelines["seeded"] = {"task": "detection", **SEEDED}
    pipelines["deepstream"] = deepstream | {"model": "w/tf_ssd.onnx"}
    (home / "pipelines.yaml").write_text(yaml.safe_dump({"pipelines": pipelines}))
    assert tritonpipe("render", cwd=home).returncode == 0

    for file in [path for path in home.iterdir() if path.is_file()]:
        file.unlink()
    moved = home.rename(home.with_name("moved here"))
    with warnings.catch_warnings(action="ignore"):
        probe_ahead(moved / "model_repository")
    with Server("--repo", moved / "model_repository") as server, Caller(server) as caller:
        yield caller


@pytest.mark.parametrize("model", HEADS)
def test_planted_boxes_come_back_within_a_pixel(triton, model):
    images = column(*(encoded(red_rectangle(*picture)) for picture in PICTURES.values()))
    results = triton.infer(model, {"IMAGE": images}).as_numpy("DETECTIONS")
    for [text], (*_, box) in zip(results, PICTURES.values(), strict=True):
        found = json.loads(text)
        assert_detections(found, [(SCORE, CLASS_ID, box)], pixels=1)
        assert found["detections"][0]["label"] == "red"


@pytest.mark.parametrize("model", ["v5", "detr", "rtdetr"])
def test_a_picture_that_is_shrunk_first_gives_its_box_too(triton, model):
    box = (301, 203, 1100, 850)
    found = triton.detect(model, encoded(red_rectangle(901, 1270, box)))
    assert_detections(found, [(SCORE, CLASS_ID, box)], pixels=1)


@pytest.mark.parametrize(
    ("model", "inputs"),
    [("seeded", {"IMAGE": column(*map(encoded, NOISE))}), ("seeded_pixels", {"PIXELS": NOISE})],
)
def test_a_seeded_network_gives_the_boxes_of_plain_torch_and_torchvisions_nms(
    triton, model, inputs
):
    results = triton.infer(model, inputs).as_numpy("DETECTIONS")
    for [text], pixels in zip(results, NOISE, strict=True):
        expected = SeededYolo().detect(pixels, 0.5, 0.3)
        assert 20 < len(expected) < len(SeededYolo().detect(pixels, 0.5, 1)) - 20
        assert_detections(json.loads(text), expected, pixels=0.01)


@pytest.mark.parametrize(
    ("model", "output"), [("seeded_yolov5", "detction_result"), ("seeded_ppdet", "DET_RESULT")]
)
def test_fastdeploys_names_give_the_seeded_boxes_at_their_own_threshold(triton, model, output):
    results = triton.infer(model, {"INPUT": NOISE}).as_numpy(output)
    for text, pixels in zip(results.flat, NOISE, strict=True):
        found = json.loads(text)
        scores, classes, boxes = zip(*SeededYolo().detect(pixels, 0.25, 0.3), strict=True)
        assert found["label_ids"] == list(classes)
        assert found["scores"] == pytest.approx(scores, abs=1e-4)
        assert np.array(found["boxes"]) == pytest.approx(np.array(boxes), abs=0.01)


def test_a_dense_head_follows_the_requests_threshold(triton):
    image = encoded(red_rectangle(*PICTURES["wide"]))
    found = triton.detect("ssd", image, score_threshold=0.15)
    assert [item["class_id"] for item in found["detections"]] == [1, 2]


def test_fastdeploy_can_take_bgr_and_keeps_a_models_own_ids(triton):
    pixels = red_rectangle(*PICTURES["wide"])[None, ..., ::-1]
    found = json.loads(triton.infer("bgr", {"INPUT": pixels}).as_numpy("detction_result")[0, 0])
    assert found["label_ids"] == [CLASS_ID]
    assert found["boxes"][0] == pytest.approx(PICTURES["wide"][2], abs=1)


def test_the_deepstream_example_finds_persons_above_its_minimum_size(triton):
    def found(box):
        return triton.detect("deepstream", encoded(red_rectangle(200, 280, box)))

    assert_detections(found((20, 30, 90, 70)), [(SCORE, 1, (20, 30, 90, 70))], pixels=1)
    assert found((20, 30, 90, 70))["detections"][0]["label"] == "person"
    assert found((20, 30, 90, 60))["detections"] == []


def test_raw_tensors_can_be_had(triton):
    image = encoded(red_rectangle(384, 640, (10, 20, 110, 220)))
    rows = triton.infer("own_raw", {"IMAGE": column(image, image)}).as_numpy("rows")
    assert rows.shape == (2, 300, 6)
    assert rows[1, 0] == pytest.approx([10, 20, 110, 220, SCORE, CLASS_ID], abs=0.01)


def test_a_parser_that_raises_or_returns_nonsense_fails_that_request_alone(triton):
    def outcome(width):
        try:
            return len(
                triton.detect("own", encoded(red_rectangle(9, width, (1, 1, 5, 5))))["detections"]
            )
        except InferenceServerException as error:
            return error.message()

    with ThreadPoolExecutor(16) as pool:
        outcomes = list(pool.map(outcome, [12, 13, 14, 15] * 4))
    assert outcomes[::4] == [1] * 4
    assert "parser model.py:parse raised KeyError at line 4: 'unlucky'" in outcomes[1]
    assert "parser model.py:parse must return" in outcomes[2]
    assert "result[0]['box']" in outcomes[2]
    assert "parser model.py:parse must return" in outcomes[3]
