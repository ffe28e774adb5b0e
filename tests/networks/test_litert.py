"""`.tflite` files of each family, whose boxes are planted and whose score shows what they saw."""

import base64
import json
import sys

import numpy as np
import pytest
import torch

from tests.support.in_process import Pipeline, load_stages
from tests.support.kserve import assert_detections
from tests.support.pictures import encoded
from tests.support.tiny_tflite import TinyTflite
from tritonpipe.contract.devices import DeviceRequest
from tritonpipe.contract.settings import DetectorModel
from tritonpipe.errors import ConfigError, ModelError, TritonpipeError
from tritonpipe.models.detectors import describe_detector
from tritonpipe.networks import runtime

pytestmark = pytest.mark.filterwarnings("ignore")

NHWC, NCHW, CELLS = (1, 64, 96, 3), (1, 3, 64, 96), 8 * 12 + 4 * 6 + 2 * 3
RED, BLUE = 204, 153
PICTURE = encoded(np.full((128, 192, 3), (RED, 0, BLUE), np.uint8))
BOX = (48, 16, 144, 80)
CENTRED, CORNERS = (0.5, 0.375, 0.5, 0.5), (0.25, 0.125, 0.75, 0.625)
PIXELS = np.array([96, 64, 96, 64])
INT8, UINT8, INT16 = ("int8", 1 / 255, -128), ("uint8", 1 / 255, 0), ("int16", 1 / 32767, 0)
NAMES = {0: "a", 1: "b", 2: "c"}
ULTRALYTICS = {"author": "Ultralytics", "task": "detect", "names": NAMES}
# Written by tflite-support 0.4.4: mean 100, std 200, and labels in things.txt.
TFLITE_METADATA = base64.b64decode(
    "FAAAAE0wMDEMAAgAAAAAAAAABAAMAAAABAAAAAEAAAAQAAAADAAMAAAAAAAIAAQADAAAAAgAAAB8AAAAAgAAAFwAAAAY"
    "AAAAAAASAAgAAAAAAAAAAAAAAAAABAASAAAABAAAAAEAAAAQAAAAAAAKAAwACAAAAAcACgAAAAAAAAMEAAAACgAAAHRo"
    "aW5ncy50eHQAAAAABgAIAAQABgAAAAQAAAAIAAAAbG9jYXRpb24AAAAAAQAAABQAAAAAAA4ADAAIAAAAAAAAAAQADgAA"
    "AAgAAABEAAAAAQAAAAwAAAAIAAwACwAEAAgAAAAQAAAAAAAAAQgADAAIAAQACAAAAAgAAAAMAAAAAQAAAAAASEMBAAAA"
    "AADIQgUAAABpbWFnZQAAAA=="
)


def table(count, row, score_at, gain=1):
    """The constant and the gain of a table whose first row is `row`."""
    both = np.zeros((2, count, len(row)))
    both[0, 0], both[1, 0, score_at] = row, gain
    return both


def yolov8(box):
    return table(CELLS, [*box, 0, 0, 0], 5).transpose(0, 2, 1)


def save(folder, values, shape=NHWC, quantisation=None, attached=None):
    file = TinyTflite(shape, quantisation)
    return file.save(folder / "model.tflite", [file.values(*values, quantisation)], attached)


def ultralytics(**more):
    return {"metadata.json": json.dumps(ULTRALYTICS | more)}


def assert_finds_the_box(pipeline, score=RED / 255, class_id=1):
    results = pipeline(PICTURE, PICTURE, score_threshold=0.1)
    for found in results:
        assert_detections(found, [(score, class_id, BOX)], pixels=0.7, score=0.005)
    return results[0]["detections"][0]["label"]


@pytest.mark.parametrize(
    ("shape", "quantisation"),
    [
        (NHWC, None),
        (NCHW, None),
        (NHWC, INT8),
        (NCHW, INT16),
        (NHWC, UINT8),
        (NHWC, ("uint8", 0.005, 20)),
    ],
)
def test_any_layout_and_quantisation_gives_the_same_answer(tmp_path, shape, quantisation):
    path = save(tmp_path, yolov8(CENTRED), shape, quantisation, ultralytics())
    assert assert_finds_the_box(Pipeline(tmp_path, path)) == "b"


@pytest.mark.parametrize(
    ("values", "shape", "attached", "label"),
    [
        (yolov8(CENTRED), NHWC, {"temp_meta.txt": str(ULTRALYTICS)}, "b"),
        (yolov8(CENTRED * PIXELS), NHWC, ultralytics(), "b"),
        (yolov8(CENTRED), NHWC, None, "1"),
        (yolov8(CENTRED * PIXELS), NHWC, None, "1"),
        (table(300, [*CORNERS * PIXELS, 0, 1], 4), NCHW, ultralytics(end2end=True), "b"),
        (table(300, [*CORNERS, 0, 1], 4), NHWC, ultralytics(end2end=True), "b"),
        (table(300, [*CORNERS, 0, 1], 4), NHWC, ultralytics(args={"nms": True}), "b"),
        (table(300, [*CORNERS, 0, 1], 4), NHWC, ultralytics(), "b"),
        (table(300, [*CENTRED, 0, 1], 4), NCHW, ultralytics(head="RTDETRDecoder"), "b"),
        (
            table(3 * CELLS, [*CENTRED, 0, 0, 1, 0], 4),
            NHWC,
            {"meta.txt": str({"names": NAMES})},
            "b",
        ),
    ],
    ids=[
        "old metadata",
        "yolov8 in pixels",
        "no metadata",
        "no metadata, pixels",
        "end2end",
        "old end2end",
        "nms",
        "old yolov10",
        "rtdetr",
        "yolov5",
    ],
)
def test_boxes_are_read_in_the_unit_of_their_export(tmp_path, values, shape, attached, label):
    path = save(tmp_path, values, shape, attached=attached)
    assert assert_finds_the_box(Pipeline(tmp_path, path)) == label


@pytest.mark.parametrize("unit", [1, PIXELS], ids=["fractions", "pixels"])
def test_an_nms_that_finds_nothing_in_the_trial_run_may_give_either_unit(tmp_path, unit):
    file = TinyTflite(NHWC)
    # The sample photo has less red than 0.7, and PICTURE has 0.8.
    found = file.op("RELU", [file.values([[-7]], 10)], (1, 1, 1))
    rows = file.constant(np.float32([[[*CORNERS * np.array(unit), 0.9, 1]]]))
    outputs = [file.op("MUL", [found, rows], (1, 1, 6))]
    path = file.save(tmp_path / "model.tflite", outputs, ultralytics(args={"nms": True}))
    [found] = Pipeline(tmp_path, path)(PICTURE)
    [detection] = found["detections"]
    assert detection["box"] == pytest.approx(BOX, abs=0.1)


def test_scores_that_share_eight_bits_with_pixels_are_refused(tmp_path):
    path = save(tmp_path, yolov8(CENTRED * PIXELS), quantisation=("int8", 0.8, -128))
    with pytest.raises(ModelError, match=r"steps of 0\.8 are too coarse .* float outputs"):
        Pipeline(tmp_path, path)


def test_yolox_sees_bgr_up_to_255(tmp_path):
    # The first cell has a stride of 8.
    row = [48 / 8, 24 / 8, np.log(48 / 8), np.log(32 / 8), 0, 0, 1]
    path = save(tmp_path, table(CELLS, row, 4, gain=1 / 255))
    assert_finds_the_box(Pipeline(tmp_path, path), score=BLUE / 255)


def test_a_file_of_any_size_runs_at_the_size_that_is_set(tmp_path):
    path = save(tmp_path, yolov8(CENTRED), (1, -1, -1, 3))
    assert_finds_the_box(Pipeline(tmp_path, path, input_size=[64, 96]))


def with_detection_op(folder, quantisation=None, **saved):
    """A network that torch's translation can't take, with its outputs in TensorFlow 2's order."""
    file = TinyTflite(NHWC, quantisation)
    anchors = file.constant(np.float32([[0.375, 0.5, 0.5, 0.5]] * 8))
    inputs = [file.values(np.zeros((8, 4))), file.values(*table(8, [0, 0, 0], 1)), anchors]
    boxes, classes, scores, count = file.custom_op(
        "TFLite_Detection_PostProcess",
        inputs,
        count=4,
        max_detections=4,
        max_classes_per_detection=1,
        num_classes=3,
        nms_score_threshold=0.05,
        nms_iou_threshold=0.5,
        **dict.fromkeys(("y_scale", "x_scale", "h_scale", "w_scale"), 1.0),
    )
    return file.save(folder / "model.tflite", [scores, boxes, count, classes], **saved)


@pytest.mark.parametrize(
    ("quantisation", "metadata", "score"),
    [
        (None, None, RED / 127.5 - 1),
        (None, TFLITE_METADATA, (RED - 100) / 200),
        (("int8", 1 / 128, 0), None, RED / 127.5 - 1),
        (("uint8", 1 / 200, 100), TFLITE_METADATA, (RED - 100) / 200),
    ],
    ids=["float", "float, metadata", "int8", "uint8, metadata"],
)
def test_tensorflows_detection_op_is_served_with_its_metadata(
    tmp_path, quantisation, metadata, score
):
    attached = {"things.txt": "ant\nbee\ncat\n"}
    path = with_detection_op(tmp_path, quantisation, attached=attached, metadata=metadata)
    assert assert_finds_the_box(Pipeline(tmp_path, path), score) == ("bee" if metadata else "1")


def test_the_detection_ops_labels_may_start_with_the_background_but_must_fit(tmp_path):
    path = with_detection_op(tmp_path, attached={"labelmap.txt": "???\nant\nbee\ncat\n"})
    assert assert_finds_the_box(Pipeline(tmp_path, path), RED / 127.5 - 1, class_id=2) == "bee"
    with pytest.raises(ModelError, match="3 classes, but there are 80 labels"):
        Pipeline(tmp_path, path, labels="coco80")


def test_a_parser_gets_real_values(tmp_path):
    save(tmp_path, (np.zeros(2), np.float32([1, 0.5])), quantisation=INT8)
    (tmp_path / "own.py").write_text("def parse(outputs, size):\n    return []\n")
    raw = {"head": "raw", "parser": "own.py:parse", "outputs": {"t9": {"dims": [2]}}}
    first, network = load_stages(tmp_path, ["preprocess", "network"], model="model.tflite", **raw)
    [pair] = network(**first(IMAGE=[PICTURE]))["t9"]
    assert pair == pytest.approx([0.8, 0.4], abs=1e-6)


@pytest.mark.parametrize(
    ("op", "message"),
    [
        ("edgetpu-custom-op", "compiled for an Edge TPU; use the"),
        ("FlexErf", r"TensorFlow's own ops \(FlexErf\).*built-in ops only"),
        ("Homemade", "LiteRT can't run it: .*Homemade.*built-in ops only"),
    ],
)
def test_an_op_that_litert_lacks_is_refused_by_name(tmp_path, op, message):
    file = TinyTflite(NHWC)
    path = file.save(tmp_path / "model.tflite", file.custom_op(op, [file.values([0])]))
    with pytest.raises(ModelError, match=message):
        Pipeline(tmp_path, path)


@pytest.mark.parametrize(
    ("attached", "keys", "message"),
    [
        (ultralytics(task="pose"), {}, "Ultralytics pose export"),
        (ultralytics(task="classify"), {}, "use task: image-classification"),
        (ultralytics(), {"precision": "bf16"}, "leave precision out"),
        (ultralytics(), {"precision": "int8"}, "leave precision out"),
        (ultralytics(), {"input_size": 320}, "96x64 pictures only"),
    ],
)
def test_what_a_file_cannot_do_is_refused(tmp_path, attached, keys, message):
    with pytest.raises(ModelError, match=message):
        Pipeline(tmp_path, save(tmp_path, yolov8(CENTRED), attached=attached), **keys)


def test_a_quantised_file_may_be_asked_for_in_int8(tmp_path):
    path = save(tmp_path, yolov8(CENTRED), quantisation=INT8, attached=ultralytics())
    assert_finds_the_box(Pipeline(tmp_path, path, precision="int8"))


def test_a_truncated_file_is_refused(tmp_path):
    path = save(tmp_path, yolov8(CENTRED))
    path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(ModelError, match=r"truncated or corrupt|not a readable tflite file"):
        Pipeline(tmp_path, path)


def test_without_litert_the_extra_is_named_and_an_ssd_still_loads(tmp_path, monkeypatch, ssd_file):
    path = save(tmp_path, yolov8(CENTRED))
    monkeypatch.setitem(sys.modules, "ai_edge_litert.interpreter", None)
    with pytest.raises(TritonpipeError, match=r"its \[litert\] extra"):
        Pipeline(tmp_path, path)
    assert describe_detector(DetectorModel(model=str(ssd_file)), tmp_path).family.head == "ssd"


def test_beside_a_gpu_it_takes_the_cpu_and_says_so_unless_cuda_is_demanded(monkeypatch, caplog):
    monkeypatch.setattr(runtime, "torch_cuda_problem", lambda gpu: None)
    monkeypatch.setattr(runtime, "keep_freed_memory", lambda: None)
    threads = torch.get_num_threads()
    with pytest.raises(ConfigError, match="CPU only; for a GPU, export the model to ONNX"):
        runtime.claim_device(DeviceRequest("cuda", 0), threads, "tflite")
    assert runtime.claim_device(DeviceRequest("auto", 0), threads, "tflite").type == "cpu"
    assert "although there is a GPU: LiteRT" in caplog.text
    assert runtime.claim_device(DeviceRequest("cuda", 0), threads, "tflite-ssd").type == "cuda"
