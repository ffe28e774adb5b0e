"""Exported files are served as their metadata describes them, or refused by name."""

import json

import cv2
import numpy as np
import pytest
import torch
import torchvision

from tests.support import planted
from tests.support.in_process import Pipeline, load_stages
from tests.support.kserve import assert_detections
from tests.support.pictures import encoded
from tests.support.planted import CLASS_ID, SCORE, Calling, Planted, red_rectangle
from tritonpipe.contract.settings import DetectorModel
from tritonpipe.contract.tensors import PICTURE_SIZE
from tritonpipe.errors import ModelError
from tritonpipe.models.detectors import describe_detector

pytestmark = pytest.mark.filterwarnings("ignore")

BOX = (30, 20, 250, 70)
WIDE = encoded(red_rectangle(120, 290, BOX))
RTDETR = "Ultralytics rt-detr-l model trained on pets.yaml"


def export(folder, network, suffix="onnx", shape=(1, 3, 320, 320), dynamic=None, **changes):
    """A file with Ultralytics' metadata. A key that is set to None is left out."""
    usual = {
        "author": "Ultralytics",
        "description": "Ultralytics best model trained on rtdetr-seg.yaml",
        "task": "detect",
        "batch": shape[0],
        "imgsz": list(shape[2:]),
        "names": dict(enumerate(planted.LABELS)),
    }
    metadata = {key: value for key, value in (usual | changes).items() if value is not None}
    path, example = folder / f"model.{suffix}", torch.rand(shape)
    if suffix == "onnx":
        as_text = {key: str(value) for key, value in metadata.items()}
        planted.save_onnx(network, example, path, ["output0"], dynamic, **as_text)
    else:
        extra = {"config.txt": json.dumps(metadata)}
        torch.jit.trace(network, example).save(path, _extra_files=extra)
    return path


def constant(*shape):
    return Calling(
        lambda pixels: pixels.mean((1, 2, 3)).view(-1, *[1] * len(shape)) * 0 + torch.zeros(shape)
    )


def test_the_shared_two_class_rtdetr_finds_its_cat(tmp_path, data):
    pipeline = Pipeline(tmp_path, data.parent / "cases" / "rtdetr-two-classes.onnx")
    [found] = pipeline(encoded(np.zeros((640, 640, 3), np.uint8)))
    assert_detections(found, [(0.9, 0, (240, 160, 400, 480))], pixels=0.01)
    assert found["detections"][0]["label"] == "cat"


@pytest.mark.parametrize(
    ("report", "suffix", "metadata"),
    [
        (planted.rtdetr_two_scores, "onnx", {"description": RTDETR, "names": ["a", "b"]}),
        (planted.rtdetr_two_scores, "onnx", {"names": ["a", "b"], "version": "8.3.0"}),
        (planted.rtdetr_three_scores, "torchscript", {}),
        (planted.rtdetr_final_rows, "onnx", {"head": "RTDETRDecoder", "names": ["a", "b"]}),
        (planted.rtdetr_final_rows, "torchscript", {"description": RTDETR}),
        (planted.rtdetr_final_rows, "onnx", {}),
        (planted.yolo_e2e, "onnx", {"names": ["a", "b"]}),
        (planted.yolov8, "onnx", {"task": None}),
    ],
)
def test_rtdetr_and_yolo_exports_are_told_apart(tmp_path, report, suffix, metadata):
    [found] = Pipeline(tmp_path, export(tmp_path, Planted(report), suffix, **metadata))(WIDE)
    assert_detections(found, [(SCORE, CLASS_ID, BOX)], pixels=1)


def test_rtdetr_sees_a_stretched_picture(tmp_path):
    def brightness_as_score(pixels):
        score = pixels.amin((1, 2, 3)).view(-1, 1, 1)
        return torch.cat([score * 0 + 0.5] * 4 + [score, score * 0], dim=2)

    path = export(tmp_path, Calling(brightness_as_score), description=RTDETR)
    [found] = Pipeline(tmp_path, path)(encoded(np.full((100, 400, 3), 255, np.uint8)))
    assert_detections(found, [(1, 0, (100, 25, 300, 75))], pixels=0.01)


def test_a_head_that_the_metadata_contradicts_is_refused(tmp_path):
    path = export(tmp_path, Planted(planted.rtdetr_final_rows), description=RTDETR)
    with pytest.raises(ModelError, match=r"head yolo-e2e does not fit .* its head is rtdetr"):
        Pipeline(tmp_path, path, head="yolo-e2e")


def test_final_rows_may_be_any_number_when_the_metadata_describes_them(tmp_path):
    network = Planted(lambda *boxes: planted.yolo_e2e(*boxes)[:, :50])
    [found] = Pipeline(tmp_path, export(tmp_path, network, end2end=True))(WIDE)
    assert_detections(found, [(SCORE, CLASS_ID, BOX)], pixels=1)


@pytest.mark.parametrize(("keys", "width"), [({}, 320), ({"input_size": 256}, 256)])
def test_an_export_of_any_size_runs_at_its_own_unless_told_otherwise(tmp_path, keys, width):
    axes = {0: "batch", 2: "height", 3: "width"}
    path = export(tmp_path, Planted(planted.yolo_e2e), shape=(1, 3, 192, 320), dynamic=axes)
    large = encoded(np.zeros((400, 1000, 3), np.uint8))
    assert (
        Pipeline(tmp_path, path, **keys).preprocess(IMAGE=[large])[PICTURE_SIZE.name][0, 1] == width
    )


@pytest.mark.parametrize(
    ("suffix", "batch", "arguments"),
    [("onnx", 1, {"nms": True}), ("torchscript", 2, {"nms": True}), ("onnx", 3, None)],
)
def test_an_export_with_nms_answers_pictures_past_its_batch(tmp_path, suffix, batch, arguments):
    def unrolled(pixels):
        # With `args` to tell of the NMS, the rows need no padding that would give it away.
        rows = Planted(planted.yolo_e2e)(pixels)[:, : 1 if arguments else None]
        return rows * (torch.ones_like(rows).cumsum(0) <= batch)

    shape = (batch, 3, 320, 320)
    path = export(tmp_path, Calling(unrolled), suffix, shape, {0: "batch"}, args=arguments)
    boxes = [(10 * index, 20, 250, 70) for index in range(7)]
    results = Pipeline(tmp_path, path)(*(encoded(red_rectangle(120, 290, box)) for box in boxes))
    for found, box in zip(results, boxes, strict=True):
        assert_detections(found, [(SCORE, CLASS_ID, box)], pixels=1)


@pytest.mark.slow
def test_a_trace_that_calls_torchvisions_nms_loads_in_a_fresh_process(tmp_path):
    def with_nms(pixels):
        rows = Planted(planted.yolo_e2e)(pixels)[0]
        return rows[torchvision.ops.nms(rows[:, :4], rows[:, 4], 0.5)][None]

    export(tmp_path, Calling(with_nms), "torchscript", args={"nms": True})
    card = describe_detector(DetectorModel(model="model.torchscript"), tmp_path)
    assert card.family.head == "yolo-e2e"


@pytest.mark.parametrize("suffix", ["onnx", "torchscript"])
@pytest.mark.parametrize("channels", [1, None])
def test_a_one_channel_export_sees_opencvs_grey(tmp_path, suffix, channels):
    def grey_as_score(pixels):
        score = torch.conv2d(pixels, torch.ones(1, 1, 1, 1)).mean((2, 3))[..., None]
        return torch.cat([score * 0] * 2 + [score * 0 + 32] * 2 + [score, score * 0], dim=2)

    path = export(tmp_path, Calling(grey_as_score), suffix, (1, 1, 64, 64), channels=channels)
    pixels = np.full((64, 64, 3), (250, 180, 20), np.uint8)
    [found] = Pipeline(tmp_path, path)(encoded(pixels))
    expected = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)[0, 0] / 255
    assert found["detections"][0]["score"] == pytest.approx(expected, abs=0.5 / 255)


@pytest.mark.parametrize("suffix", ["onnx", "torchscript"])
def test_other_numbers_of_channels_are_refused_by_name(tmp_path, suffix):
    path = export(tmp_path, constant(7, 2100), suffix, (1, 10, 320, 320), channels=10)
    with pytest.raises(ModelError, match="pictures with 10 channels"):
        Pipeline(tmp_path, path)


@pytest.mark.parametrize(
    ("metadata", "shape", "name"),
    [
        ({"task": "obb"}, (8, 2100), "rotated-box"),
        ({"task": "pose"}, (58, 2100), "pose"),
        ({"task": "segment"}, (39, 2100), "segmentation"),
        ({"task": "classify"}, (3,), "classification"),
        ({"task": "depth"}, (320, 320), "depth"),
        ({"task": None, "kpt_shape": [17, 3]}, (58, 2100), "pose"),
        ({"task": None, "description": "Ultralytics YOLOv8n-cls model"}, (3,), "classification"),
        ({"task": None}, (8, 2100), "rotated-box or pose"),
    ],
)
def test_other_tasks_are_refused_by_name_with_no_head_suggested(tmp_path, metadata, shape, name):
    path = export(tmp_path, constant(*shape), **metadata)
    for keys in ({}, {"head": "yolov8", "labels": "coco80"}):
        with pytest.raises(ModelError, match=f"{name} export") as refusal:
            Pipeline(tmp_path, path, **keys)
        assert "head" not in str(refusal.value)
        assert "labels" not in str(refusal.value)


def test_a_parser_can_still_read_an_export_of_another_task(tmp_path):
    export(tmp_path, constant(58, 2100), task="pose")
    (tmp_path / "own.py").write_text("def parse(outputs, size):\n    return []\n")
    raw = {"head": "raw", "parser": "own.py:parse", "outputs": {"output0": {"dims": [58, 2100]}}}
    assert load_stages(tmp_path, ["network"], model="model.onnx", **raw)
