"""Each layout of a segmentation export gives its box, and the mask that belongs to that box."""

import json

import numpy as np
import pytest
from pycocotools import mask as coco

from tests.support.in_process import Pipeline, load_stages
from tests.support.kserve import assert_detections
from tests.support.pictures import encoded
from tests.support.tiny_tflite import TinyTflite
from tritonpipe.errors import ModelError

pytestmark = pytest.mark.filterwarnings("ignore")

# At this size the prototypes are a cube, so only the input tells where their channels are.
SIDE, CELLS = 128, 16 * 16 + 8 * 8 + 4 * 4
NHWC, NCHW = (1, SIDE, SIDE, 3), (1, 3, SIDE, SIDE)
CENTRED, CORNERS = np.array([0.5, 0.5, 0.75, 0.5]), np.array([0.125, 0.25, 0.875, 0.75])
SEGMENT = {"author": "Ultralytics", "task": "segment", "names": ["a", "b"]}


def rows(count, *values, prototypes=32):
    """Row 7 has these values, and takes prototype 5. The other rows take prototype 0."""
    table = np.zeros((count, len(values) + prototypes))
    table[:, len(values)] = 0.5
    table[7] = [*values, *np.eye(prototypes)[5] / 3]
    return table


def save(folder, table, shape, metadata, prototypes=32):
    """Prototype 5 is positive in the left half, and the others everywhere."""
    maps = np.ones((prototypes, 32, 32))
    maps[5, :, 16:] = -1
    file = TinyTflite(shape)
    outputs = [file.values(maps.transpose(1, 2, 0) if shape == NHWC else maps), file.values(table)]
    attached = metadata and {"metadata.json": json.dumps(metadata)}
    return file.save(folder / "model.tflite", outputs, attached)


@pytest.mark.parametrize(
    ("table", "shape", "metadata", "count"),
    [
        (rows(CELLS, *CENTRED, 0, 0.9).T, NHWC, SEGMENT, 32),
        (rows(CELLS, *CENTRED, 0, 0.9, prototypes=8).T, NCHW, SEGMENT, 8),
        (rows(CELLS, *CENTRED * SIDE, 0, 0.9).T, NCHW, None, 32),
        (rows(20, *CORNERS, 0.9, 1), NHWC, SEGMENT | {"args": {"nms": True}}, 32),
        (rows(300, *CORNERS * SIDE, 0.9, 1), NCHW, SEGMENT | {"end2end": True}, 32),
        (rows(3 * CELLS, *CENTRED, 0.9, 0, 1), NHWC, None, 32),
    ],
    ids=["yolov8", "8 prototypes", "no metadata", "nms", "end2end", "yolov5"],
)
def test_a_box_keeps_its_own_coefficients(tmp_path, table, shape, metadata, count):
    path = save(tmp_path, table, shape, metadata, count)
    pipeline = Pipeline(tmp_path, path, task="instance-segmentation")
    [found] = pipeline(encoded(np.zeros((SIDE, SIDE, 3), np.uint8)))
    assert_detections(found, [(0.9, 1, (16, 32, 112, 96))], pixels=0.01)
    expected = np.zeros((SIDE, SIDE))
    expected[32:96, 16:64] = 1
    assert (coco.decode(found["detections"][0]["mask"]) == expected).all()


@pytest.mark.parametrize("metadata", [SEGMENT, None])
def test_detection_points_to_the_right_task(tmp_path, metadata):
    path = save(tmp_path, rows(CELLS, *CENTRED, 0, 0.9).T, NHWC, metadata)
    with pytest.raises(ModelError, match="use task: instance-segmentation"):
        load_stages(tmp_path, ["detector"], model=str(path))
