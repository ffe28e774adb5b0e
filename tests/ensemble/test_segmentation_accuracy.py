"""A real YOLOv8n-seg, against the AP that Ultralytics' own `predict` gets with `retina_masks`."""

import pytest
import yaml
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from tests.support.server import Server, tritonpipe

pytestmark = pytest.mark.slow
REFERENCE = {"bbox": 28.3, "segm": 27.5}
OPTIONS = ("--score-threshold=0.01", "--iou-threshold=0.7")


@pytest.fixture(scope="module")
def server(tmp_path_factory, data):
    model = data / "models" / "yolov8n-seg_int8.tflite"
    keys = {"task": "instance-segmentation", "model": str(model)}
    path = tmp_path_factory.mktemp("segmentation") / "pipelines.yaml"
    path.write_text(yaml.safe_dump({"pipelines": {"objects": keys}}))
    with Server("--spec", path) as running:
        yield running


def test_box_and_mask_ap_of_detects_file_are_within_one_of_ultralytics(server, data, tmp_path):
    annotations, results = data / "coco" / "instances.json", str(tmp_path / "found.json")
    files = (data / "coco" / "images", "--annotations", annotations, "--out", results)
    assert tritonpipe("detect", *files, *OPTIONS, "--url", server.url).returncode == 0
    truth = COCO(annotations)
    for iou_type, reference in REFERENCE.items():
        evaluation = COCOeval(truth, truth.loadRes(results), iou_type)
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
        assert 100 * evaluation.stats[0] == pytest.approx(reference, abs=1)
