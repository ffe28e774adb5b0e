"""A detector that gives nonsense stops the load, warns, or fails the request."""

import math

import numpy as np
import pytest
import torch

from tests.support import planted
from tests.support.in_process import Pipeline, load_stages
from tests.support.pictures import encoded
from tests.support.planted import Calling
from tritonpipe.errors import ModelError
from tritonpipe.networks.outputs import require_finite

pytestmark = pytest.mark.filterwarnings("ignore")

BLACK, WHITE = (encoded(np.full((64, 64, 3), value, np.uint8)) for value in (0, 255))
RAW = {"head": "raw", "parser": "own.py:parse", "outputs": {"output0": {"dims": [84, 84]}}}


def save(folder, outputs, names=("output0",)):
    """A network for 64x64. `outputs` gets whether each picture is black, as [B,1,1]."""
    network = Calling(lambda pixels: outputs(pixels.amax((1, 2, 3)).view(-1, 1, 1) == 0))
    path = folder / "model.onnx"
    planted.save_onnx(network, torch.rand(1, 3, 64, 64), path, list(names), {0: "batch"})
    (folder / "own.py").write_text("def parse(outputs, size):\n    return []\n")
    return path


def yolov8(score=0.9, class_id=0, side=40.0, others=0.0):
    """80 classes, and 84 cells."""
    columns = torch.full((84, 84), others)
    columns[:4] = torch.tensor([[32], [32], [side], [side]])
    columns[4 + class_id, 0] = score
    return columns


def always(table):
    return lambda black: table + 0 * black


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (yolov8(score=math.nan), "NaN or infinity in its output output0"),
        (yolov8(side=math.inf), "NaN or infinity"),
        (yolov8(score=7.5), r"scores run from 0 to 7\.5, outside 0\.\.1"),
        (yolov8(score=-1.0, others=-9.0), "scores run from -9 to -1"),
    ],
)
def test_impossible_output_on_the_sample_photo_stops_the_load(tmp_path, table, message):
    with pytest.raises(ModelError, match=f"model.onnx: on the sample photo: .*{message}"):
        Pipeline(tmp_path, save(tmp_path, always(table)))


def test_nan_on_the_sample_photo_stops_a_raw_network(tmp_path):
    save(tmp_path, always(yolov8(score=math.nan)))
    with pytest.raises(ModelError, match=r"on the sample photo: .*NaN"):
        load_stages(tmp_path, ["network"], model="model.onnx", **RAW)


@pytest.mark.parametrize(
    ("table", "keys", "warning"),
    [
        (yolov8(score=0.05), {"labels": "coco80"}, "finds nothing"),
        (yolov8(side=0.6), {"labels": "coco80"}, "finds nothing"),
        (yolov8(class_id=1), {"labels": "coco80"}, 'finds "bicycle" and no person'),
        (yolov8(), {"labels": "coco80", "score_threshold": 0.99}, None),
        (yolov8(score=0.05), {}, None),
    ],
)
def test_a_coco_model_that_misses_the_person_is_warned_of(tmp_path, caplog, table, keys, warning):
    Pipeline(tmp_path, save(tmp_path, always(table)), **keys)
    warnings = [record.message for record in caplog.records if record.levelname == "WARNING"]
    assert [warning in text for text in warnings] == ([True] if warning else [])


@pytest.mark.parametrize(("keys", "warns"), [({}, False), ({"pixel_range": "0..1"}, True)])
def test_yolox_nano_is_warned_of_only_with_the_wrong_pixels(tmp_path, caplog, data, keys, warns):
    Pipeline(tmp_path, data / "models" / "yolox_nano.onnx", labels="coco80", **keys)
    assert ("finds nothing" in caplog.text) == warns


@pytest.mark.parametrize(
    ("stage", "keys", "bad"),
    [
        ("detector", {}, yolov8(score=math.nan)),
        ("detector", {}, yolov8(score=-math.inf)),
        ("detector", {}, yolov8(side=math.inf)),
        ("network", RAW, yolov8(score=math.nan)),
        ("network", RAW, yolov8(side=math.inf)),
    ],
)
def test_non_finite_output_fails_that_request_alone(tmp_path, stage, keys, bad):
    save(tmp_path, lambda black: torch.where(black, bad, yolov8()))
    preprocess, network = load_stages(tmp_path, ["preprocess", stage], model="model.onnx", **keys)
    requests = [preprocess(IMAGE=images) for images in ([WHITE], [WHITE, BLACK], [WHITE])]
    before, failed, after = network.batch(requests)
    assert isinstance(failed, ModelError)
    assert "NaN or infinity" in str(failed)
    assert isinstance(before, dict)
    assert isinstance(after, dict)


def test_padding_past_a_tensorflow_detectors_count_may_hold_anything(tmp_path):
    def layers(black):
        zero = 0.0 * black
        boxes = zero + torch.tensor([[0, 0, 0.5, 0.5], [math.nan] * 4, [0.0] * 4])
        classes, scores = (zero[:, 0] + torch.tensor([v, math.nan, 9.0]) for v in (1.0, 0.75))
        return boxes, classes, scores, zero[:, 0] + 1

    path = save(tmp_path, layers, ["boxes", "classes", "scores", "num"])
    [found] = Pipeline(tmp_path, path)(WHITE)
    assert [item["box"] for item in found["detections"]] == [[0, 0, 32, 32]]


def test_minus_infinity_is_a_logit_unless_it_fills_a_picture():
    logits = torch.tensor([[0, -math.inf], [-math.inf, -math.inf]])
    require_finite({"logits": logits[:1]}, logits=["logits"])
    with pytest.raises(ModelError):
        require_finite({"logits": logits}, logits=["logits"])


def test_four_layers_with_boxes_in_pixels_stop_the_load(tmp_path):
    def layers(black):
        zero = 0.0 * black
        return zero[:, 0] + 1, zero[:, 0] + 0.9, zero[:, 0], zero + torch.tensor([8, 8, 40, 50])

    path = save(tmp_path, layers, ["num_detections", "scores", "classes", "boxes"])
    with pytest.raises(ModelError, match=r"boxes reach 50, so they are in pixels.*head: raw"):
        Pipeline(tmp_path, path)
