"""Real exports from public projects, served from `task` and `model`, and scored by pycocotools."""

import pytest
import yaml
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from tests.support.server import Server

pytestmark = pytest.mark.slow

# Each file, its labels if it has none, and the IoU threshold and AP of its reference run.
EXPORTS = {
    "yolox": ("yolox_nano.onnx", {"labels": "coco80"}, 0.65, 32.2),
    "onnx": ("yolov8n_int8.onnx", {}, 0.7, 37.4),
    "tflite": ("yolov8n_int8.tflite", {}, 0.7, 37.4),
}


@pytest.fixture(scope="module")
def server(tmp_path_factory, data):
    pipelines = {
        name: {"task": "detection", "model": str(data / "models" / file), **keys}
        for name, (file, keys, *_) in EXPORTS.items()
    }
    path = tmp_path_factory.mktemp("exports") / "pipelines.yaml"
    path.write_text(yaml.safe_dump({"pipelines": pipelines}))
    with Server("--spec", path) as running:
        yield running


@pytest.mark.parametrize("name", EXPORTS)
def test_an_export_scores_its_reference_ap(triton, data, photos, name):
    *_, iou, reference = EXPORTS[name]
    truth = COCO(data / "coco" / "instances.json")
    ids = {category["name"]: key for key, category in truth.cats.items()}
    results = []
    for photo in photos:
        found = triton.detect(name, photo.read_bytes(), score_threshold=0.01, iou_threshold=iou)
        for item in found["detections"]:
            x1, y1, x2, y2 = item["box"]
            place = {"image_id": int(photo.stem), "bbox": [x1, y1, x2 - x1, y2 - y1]}
            results.append(place | {"category_id": ids[item["label"]], "score": item["score"]})
    scoring = COCOeval(truth, truth.loadRes(results), "bbox")
    scoring.evaluate()
    scoring.accumulate()
    scoring.summarize()
    assert 100 * scoring.stats[0] == pytest.approx(reference, abs=1)
