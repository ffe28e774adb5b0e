import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pillow_heif
import pytest
import torch
from PIL import Image, ImageOps
from transformers import AutoImageProcessor, AutoModelForObjectDetection

from tests.support import DETR
from tests.support.kserve import assert_detections, column, rows, torch_rows
from tests.support.pictures import CAT, COFFEE, encoded, rgb

EVERYTHING = {"score_threshold": 0, "iou_threshold": 1, "top_k": 100}


@pytest.fixture(scope="module")
def reference():
    processor = AutoImageProcessor.from_pretrained(DETR)
    model = AutoModelForObjectDetection.from_pretrained(DETR)

    def detect(pixels, threshold=0):
        with torch.no_grad():
            outputs = model(**processor(pixels.copy(), return_tensors="pt"))
        [result] = processor.post_process_object_detection(outputs, threshold, [pixels.shape[:2]])
        return torch_rows(result, pixels.shape)

    return detect


@pytest.mark.parametrize("index", range(3))
def test_every_box_is_that_of_transformers(triton, reference, photos, index):
    found = triton.detect("objects", photos[index].read_bytes(), **EVERYTHING)
    assert (found["height"], found["width"]) == rgb(photos[index]).shape[:2]
    assert_detections(found, reference(rgb(photos[index])), pixels=0.1, score=1e-3)


@pytest.mark.slow
def test_a_picture_larger_than_the_network_needs_gives_the_same_objects(triton, reference):
    large = np.asarray(Image.open(COFFEE).resize((2100, 1400)))
    result = triton.infer("objects_pixels", {"PIXELS": large[None]}, score_threshold=0.9)
    found = json.loads(result.as_numpy("DETECTIONS")[0, 0])
    assert_detections(found, reference(large, 0.9), pixels=2, score=5e-3)
    assert found["detections"][0]["label"] == "cup"


def test_a_picture_gets_the_same_answer_alone_and_among_others(triton):
    def detect(pixels):
        return triton.detect("quick", encoded(pixels, "BMP"), score_threshold=0.9)

    mine = rgb(COFFEE)[::2, ::2]
    alone = detect(mine)
    before = triton.counts("quick_detector")
    with ThreadPoolExecutor(12) as pool:
        crowd = list(pool.map(detect, [mine[::-1], rgb(CAT)[:, :200], mine] * 4))
    items, batches = triton.counts("quick_detector") - before
    assert batches < items == 12
    assert alone["detections"]
    for found in crowd[2::3]:
        assert_detections(found, rows(alone), pixels=1, score=0.01)


def test_typed_outputs_say_what_the_json_says_padded_to_the_longest(either):
    blank = encoded(np.full((40, 60, 3), 255, np.uint8))
    images = column(COFFEE.read_bytes(), blank, CAT.read_bytes())
    result = either.infer("quick", {"IMAGE": images}, score_threshold=0.9)
    found = [json.loads(text)["detections"] for [text] in result.as_numpy("DETECTIONS")]
    assert [[item["label"] for item in items][:1] for items in found[1:]] == [[], ["cat"]]
    assert result.as_numpy("COUNT").tolist() == [[len(items)] for items in found]
    for name, key, fill in (
        ("BOXES", "box", [0] * 4),
        ("SCORES", "score", 0),
        ("CLASS_IDS", "class_id", -1),
    ):
        longest = max(map(len, found))
        expected = [
            [item[key] for item in items] + [fill] * (longest - len(items)) for items in found
        ]
        assert result.as_numpy(name) == pytest.approx(np.array(expected), abs=1e-3)


def test_a_picture_with_nothing_in_it_is_a_normal_result(either):
    result = either.infer("objects", {"IMAGE": column(encoded(np.zeros((10, 200, 3), np.uint8)))})
    assert json.loads(result.as_numpy("DETECTIONS")[0, 0]) == {
        "width": 200,
        "height": 10,
        "detections": [],
    }
    assert result.as_numpy("BOXES").shape == (1, 0, 4)


def test_request_parameters_change_the_rule(either):
    def labels(**parameters):
        found = either.detect("quick", COFFEE.read_bytes(), **parameters)
        return [item["label"] for item in found["detections"]]

    assert "spoon" not in labels(top_labels=1)
    assert "spoon" in labels(score_threshold="0.5")
    assert len(labels(top_k=1)) == 1
    assert set(labels(classes="Cup, 17")) == {"cup"}
    assert set(labels(min_width=500)) == {"dining table"}
    assert len(labels(score_threshold=0.5, class_agnostic=True, iou_threshold=0)) == 1


def test_the_detector_gives_the_four_ssd_layers(triton):
    outputs = triton.client.get_model_metadata("objects_detector").outputs
    assert {output.name: (output.datatype, list(output.shape)) for output in outputs} == {
        "num_detections": ("FP32", [-1, 1]),
        "detection_scores": ("FP32", [-1, -1]),
        "detection_classes": ("FP32", [-1, -1]),
        "detection_boxes": ("FP32", [-1, -1, 4]),
    }


def as_a_viewer_shows(path):
    if path.suffix.startswith(".hei"):
        return np.asarray(pillow_heif.open_heif(path).to_pillow().convert("RGB"))
    image = ImageOps.exif_transpose(Image.open(path))
    if image.mode == "I;16":
        return np.dstack([np.asarray(image) / 257] * 3)
    colour, alpha = np.split(np.asarray(image.convert("RGBA")).astype(float), [3], axis=2)
    return colour * alpha / 255 + (255 - alpha)


def test_every_sample_file_decodes_to_what_a_viewer_shows(triton, data):
    paths = sorted((data / "images").iterdir())
    result = triton.infer("objects_preprocess", {"IMAGE": column(*(p.read_bytes() for p in paths))})
    outputs = (result.as_numpy(name) for name in ("picture", "picture_size", "IMAGE_SIZE"))
    for path, flat, (height, width), source in zip(paths, *outputs, strict=True):
        expected = as_a_viewer_shows(path)
        assert tuple(source) == expected.shape[:2], path.name
        shown = Image.fromarray(expected.round().astype(np.uint8))
        shown = shown.resize((width, height), Image.Resampling.BILINEAR)
        pixels = flat[: height * width * 3].reshape(height, width, 3)
        assert np.abs(pixels.astype(int) - shown).max() <= 1, path.name
