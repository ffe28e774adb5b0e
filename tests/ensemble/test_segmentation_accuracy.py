"""A real YOLOv8n-seg, against the AP that Ultralytics' own `predict` gets with `retina_masks`."""

import pytest
import yaml
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from tests.support.server import Server

pytestmark = pytest.mark.slow
REFERENCE = {"bbox": 28.3, "segm": 27.5}
OPTIONS = {"score_threshold": 0.01, "iou_threshold": 0.7}


@pytest.fixture(scope="module")
def server(tmp_path_factory, data):
    model = data / "models" / "yolov8n-seg_int8.tflite"
    keys = {"task": "instance-segmentation", "model": str(model)}
    path = tmp_path_factory.mktemp("segmentation") / "pipelines.yaml"
    path.write_text(yaml.safe_dump({"pipelines": {"objects": keys}}))
    with Server("--spec", path) as running:
        yield running


def test_box_and_mask_ap_are_within_one_of_ultralytics(triton, data):
    truth = COCO(data / "coco" / "instances.json")
    categories = {category["name"]: category["id"] for category in truth.cats.values()}
    results = []
    for image in truth.imgs.values():
        photo = (data / "coco" / "images" / image["file_name"]).read_bytes()
        for item in triton.detect("objects", photo, **OPTIONS)["detections"]:
            x1, y1, x2, y2 = item["box"]
            place = {"image_id": image["id"], "category_id": categories[item["label"]]}
            shape = {"bbox": [x1, y1, x2 - x1, y2 - y1], "segmentation": item["mask"]}
            results.append(place | shape | {"score": item["score"]})
    for iou_type, reference in REFERENCE.items():
        evaluation = COCOeval(truth, truth.loadRes(results), iou_type)
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
        assert 100 * evaluation.stats[0] == pytest.approx(reference, abs=1)
