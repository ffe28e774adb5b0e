"""Real SSD-MobileNet weights, beside LiteRT running the same file."""

import json

import cv2
import numpy as np
import pytest
import yaml
from ai_edge_litert.interpreter import Interpreter
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from tests.support.kserve import assert_detections, refused, rows
from tests.support.pictures import CAT, rgb
from tests.support.rule import plain_parse
from tests.support.server import Server, tritonpipe
from tritonpipe.vision.ssd import Rule


@pytest.fixture(scope="module")
def server(tmp_path_factory, ssd_file):
    keys = {
        "task": "detection",
        "model": str(ssd_file),
        "labels": str(ssd_file.with_name("labels.txt")),
    }
    path = tmp_path_factory.mktemp("tflite") / "pipelines.yaml"
    path.write_text(yaml.safe_dump({"version": 1, "pipelines": {"ssd": keys}}))
    with Server("--spec", path) as running:
        yield running


@pytest.fixture(scope="module")
def litert(ssd_file):
    interpreter = Interpreter(str(ssd_file))
    interpreter.allocate_tensors()

    def layers(photo):
        pixels = rgb(photo)
        picture = cv2.resize(pixels, (300, 300))[None]
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], picture)
        interpreter.invoke()
        boxes, classes, scores, count = (
            interpreter.get_tensor(output["index"]) for output in interpreter.get_output_details()
        )
        return {
            "num_detections": count[None],
            "detection_scores": scores,
            "detection_classes": classes,
            "detection_boxes": boxes,
            "IMAGE_SIZE": np.int32([pixels.shape[:2]]),
        }

    return layers


def parsed(layers, rule):
    [[count]], [scores], [classes], [boxes], [size] = layers.values()
    return plain_parse(count, scores, classes, boxes, size.tolist(), rule)


def average_precision(data, photos, detect):
    """By pycocotools alone. `detect` gives rows of (score, class, box), with COCO's id less one."""
    results = [
        {"image_id": int(p.stem), "category_id": c + 1, "score": s, "bbox": [x, y, x2 - x, y2 - y]}
        for p in photos
        for s, c, (x, y, x2, y2) in detect(p)
    ]
    truth = COCO(data / "coco" / "instances.json")
    evaluation = COCOeval(truth, truth.loadRes(results), "bbox")
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    return evaluation.stats[0]


def test_it_finds_the_right_label(triton):
    assert triton.detect("ssd", CAT.read_bytes())["detections"][0]["label"] == "cat"


@pytest.mark.slow
def test_its_ap_is_at_least_literts_and_eval_reports_it(server, triton, litert, data, photos):
    def served(photo):
        return rows(triton.detect("ssd", photo.read_bytes(), score_threshold=0))

    ours = average_precision(data, photos, served)
    theirs = average_precision(data, photos, lambda p: parsed(litert(p), Rule(90, 0, 1, 10)))
    assert ours >= theirs > 0.18

    files = (
        "--annotations",
        data / "coco" / "instances.json",
        "--images",
        data / "coco" / "images",
    )
    report = json.loads(tritonpipe("eval", *files, "--json", "--url", server.url).stdout)
    assert (report["images"], report["ap"]) == (100, pytest.approx(ours, abs=1e-4))


def test_literts_layers_are_parsed_by_the_rule(triton, litert, photos):
    sample = {
        "score_threshold": 0.3,
        "iou_threshold": 0.3,
        "top_k": 5,
        "min_width": 32,
        "min_height": 32,
    }
    for photo in photos[:25]:
        layers = litert(photo)
        result = triton.infer("ssd_postprocess", layers, **sample)
        found = json.loads(result.as_numpy("DETECTIONS")[0, 0])
        assert_detections(found, parsed(layers, Rule(90, **sample)), pixels=1e-3, score=1e-6)


def test_layers_of_unequal_length_are_refused(triton, litert, photos):
    layers = litert(photos[0])
    with refused("detection_boxes: expected 10 rows"):
        triton.infer(
            "ssd_postprocess", layers | {"detection_boxes": layers["detection_boxes"][:, :3]}
        )
