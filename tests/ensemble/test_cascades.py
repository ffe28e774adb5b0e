"""Cascades through Triton. The reference is transformers, on crops that Pillow cuts."""

import io
import json
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
import transformers as tf
from PIL import Image

from tests.support import planted, videos
from tests.support.kserve import Caller, column, refused
from tests.support.pictures import CAT, encoded
from tests.support.server import Server, tritonpipe
from tests.support.tiny_images import LABELS, opened, reference, save_dinov2, save_resnet
from tritonpipe import Client

SPEC = """
pipelines:
  objects:
    task: detection
    model: grid.onnx
    head: yolo-e2e
    top_k: 300
    max_crop_bytes: 6000000
    crops:
      kind: {pipeline: kinds, classes: [dog, cat]}
      wide: {pipeline: kinds, classes: 1, margin: 0.5, max_crops: 3}
      look: {pipeline: features, min_side: 40}
  kinds: {task: image-classification, model: resnet, precision: fp32, max_items: 2}
  features: {task: image-embedding, model: dinov2, precision: fp32, normalize: true}
"""
SIDE, BOXES = 128, 300
NAMES = {0: "dog", 1: "cat", 2: "sofa"}


def grid(pixels):
    """The same boxes in every picture but a black one, best first, of the three classes in turn."""
    number = torch.arange(float(BOXES))
    corners = torch.stack([number % 20 * 6, number // 20 * 8], dim=1)
    sizes = torch.stack([3 + number % 5, 4 + number % 7], dim=1)
    rest = torch.stack([0.99 - number / 1000, number % 3], dim=1)
    rows = torch.cat([corners, corners + sizes, rest], dim=1)
    return rows * (pixels.amax((1, 2, 3)) > 0).float()[:, None, None]


def photo(width, height, seed=0):
    """Noise on a photo, so that a crop from a shrunken copy gets another answer."""
    noise = np.random.default_rng(seed).integers(-60, 60, (height, width, 3))
    return (np.asarray(opened(CAT).resize((width, height))) + noise).clip(0, 255).astype(np.uint8)


def crops_of(pixels, detections, margin=0):
    height, width = pixels.shape[:2]
    for x1, y1, x2, y2 in (item["box"] for item in detections):
        dx, dy = margin * (x2 - x1), margin * (y2 - y1)
        box = max(x1 - dx, 0), max(y1 - dy, 0), min(x2 + dx, width), min(y2 + dy, height)
        yield Image.fromarray(pixels).crop(box)


def having(found, name):
    return [item for item in found["detections"] if name in item.get("attributes", ())]


def assert_kinds(home, pixels, found, name="kind", margin=0):
    chosen = having(found, name)
    crops = crops_of(pixels, chosen, margin)
    scores = reference(tf.AutoModelForImageClassification, home / "resnet", *crops).logits
    for item, row in zip(chosen, scores.softmax(1), strict=True):
        best = int(row.argmax())
        score = pytest.approx(row[best].item(), abs=1e-4)
        assert item["attributes"][name] == {"label": LABELS[best], "class_id": best, "score": score}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cascades")
    save_resnet(folder / "resnet")
    save_dinov2(folder / "dinov2")
    with warnings.catch_warnings(action="ignore"):
        example, path = torch.ones(1, 3, SIDE, SIDE), folder / "grid.onnx"
        planted.save_onnx(planted.Calling(grid), example, path, ["output0"], names=repr(NAMES))
    (folder / "pipelines.yaml").write_text(SPEC)
    return folder


@pytest.fixture(scope="module")
def server(home):
    with Server("--spec", home / "pipelines.yaml") as running:
        yield running


@pytest.fixture
def caller(server):
    with Caller(server) as connected:
        yield connected


def test_hundreds_of_crops_get_their_own_labels_from_the_upright_picture(caller, home):
    pixels, exif, file = photo(700, 700), Image.Exif(), io.BytesIO()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(pixels)).save(file, "PNG", exif=exif)

    found = caller.detect("objects", file.getvalue())

    assert len(found["detections"]) == BOXES
    assert having(found, "kind") == [d for d in found["detections"] if d["label"] != "sofa"]
    assert_kinds(home, pixels, found)


def test_max_crops_keeps_the_best_and_says_how_many_it_left_out(caller, home):
    pixels = photo(400, 400)
    found = caller.detect("objects", encoded(pixels), top_k=30)
    assert having(found, "wide") == found["detections"][1:9:3]
    assert found["crops_truncated"] == {"wide": 7}
    assert_kinds(home, pixels, found, "wide", margin=0.5)
    assert "crops_truncated" not in caller.detect("objects", encoded(pixels), top_k=9)


def test_boxes_of_min_side_get_embeddings(caller, home):
    pixels = photo(1000, 1000)
    reply = caller.infer("objects_pixels", {"PIXELS": pixels[None]}, top_k=20)
    found = json.loads(reply.as_numpy("DETECTIONS")[0, 0])

    large = [d for d in found["detections"] if min(np.subtract(d["box"][2:], d["box"][:2])) >= 40]
    assert having(found, "look") == large
    assert 0 < len(large) < 20
    theirs = reference(tf.AutoModel, home / "dinov2", *crops_of(pixels, large)).pooler_output
    ours = [item["attributes"]["look"]["embedding"] for item in large]
    np.testing.assert_allclose(ours, torch.nn.functional.normalize(theirs), atol=1e-4)


def test_each_picture_of_a_request_gets_its_own_attributes(caller, home):
    black = np.zeros((50, 50, 3), np.uint8)
    pictures = [black, photo(300, 300, 1), black, photo(500, 500, 2), photo(200, 200, 3)]
    reply = caller.infer("objects", {"IMAGE": column(*map(encoded, pictures))}, top_k=11)
    results = [json.loads(text) for [text] in reply.as_numpy("DETECTIONS")]
    assert [len(having(found, "kind")) for found in results] == [0, 8, 0, 8, 8]
    for index in (1, 3, 4):
        assert_kinds(home, pictures[index], results[index])


def test_without_crops_the_json_has_no_new_keys(caller):
    nothing = caller.detect("objects", encoded(np.zeros((9, 9, 3), np.uint8)))
    assert nothing == {"width": 9, "height": 9, "detections": []}
    sofas = caller.detect("objects", encoded(photo(99, 99)), classes="sofa")
    assert {tuple(item) for item in sofas["detections"]} == {("label", "class_id", "score", "box")}


@pytest.mark.parametrize("output", ["DETECTIONS", "BOXES", "COUNT"])
def test_any_output_can_be_asked_for_alone(caller, output):
    reply = caller.infer("objects", {"IMAGE": column(encoded(photo(99, 99)))}, [output], top_k=2)
    assert [entry.name for entry in reply.get_response().outputs] == [output]


def test_the_second_pipeline_answers_alone_as_it_does_in_the_cascade(caller):
    pixels = photo(640, 640)
    [item] = caller.detect("objects", encoded(pixels), top_k=1)["detections"]
    [crop] = crops_of(pixels, [item])
    reply = caller.infer("kinds", {"IMAGE": column(encoded(np.asarray(crop)))})
    best = json.loads(reply.as_numpy("RESULT")[0, 0])["labels"][0]
    assert item["attributes"]["kind"] == pytest.approx(best, abs=1e-6)


def test_concurrent_requests_share_batches_and_keep_their_own_answers(server, caller, home):
    pictures = [photo(200, 200, seed) for seed in range(12)]

    def detect(index):
        with Caller(server) as own:
            return own.detect("objects", encoded(pictures[index]), top_k=1 + 9 * index)

    before = caller.counts("kinds_classifier")
    with ThreadPoolExecutor(len(pictures)) as pool:
        results = list(pool.map(detect, range(len(pictures))))
    requests, batches = caller.counts("kinds_classifier") - before
    assert batches < requests == 2 * len(pictures)
    for pixels, found in zip(pictures[:4], results, strict=False):
        assert_kinds(home, pixels, found)


def test_too_many_crops_and_shrunken_pixels_are_refused(caller):
    pixels = photo(99, 99)
    with refused(r"1015 crops take 7015680 bytes; the limit is 6000000"):
        caller.infer("objects_pixels", {"PIXELS": np.stack([pixels] * 5)})
    with refused("cut at full resolution, but the picture has 99x99 pixels of 990x990"):
        caller.infer("objects_pixels", {"PIXELS": pixels[None]}, source_size="990x990")


def test_video_sends_whole_frames(server, home, tmp_path):
    path = videos.make(tmp_path / "a.mp4", [photo(512, 512)])
    with Client(server.url) as client:
        [frame] = client.video(path, top_k=6)
    found = {
        "detections": [{"box": d.box, "attributes": d.attributes} for d in frame.detections[:2]]
    }
    assert len(having(found, "kind")) == 2
    assert_kinds(home, frame.pixels, found)


def test_detect_has_a_column_for_each_attribute(server, tmp_path):
    (tmp_path / "a.png").write_bytes(encoded(photo(1000, 1000)))
    done = tritonpipe("detect", tmp_path / "a.png", "--url", server.url, "--top-k=15")
    assert done.stdout.splitlines()[1].split()[-3:] == ["kind", "wide", "look"]
    assert "32 values" in done.stdout
    assert "wide: max_crops left out 2" in done.stdout


@pytest.mark.slow
@pytest.mark.server
def test_watch_follows_both_pipelines_and_steps_surround_the_crops(home, tmp_path):
    (home / "steps.py").write_text(
        "def invert(image):\n    return 255 - image\n"
        "def labelled(detections):\n"
        "    return sum(bool(found.attributes) for found in detections.detections)\n"
    )
    (home / "names.txt").write_text("\n".join(f"new {name}" for name in LABELS))
    steps = """top_k: 3
    before: steps.py:invert
    after: {function: "steps.py:labelled", outputs: {LABELLED: INT32}}"""
    spec, pixels = home / "watched.yaml", photo(300, 300)
    spec.write_text(SPEC.replace("top_k: 300", steps))

    def edit(old, new):
        return lambda: spec.write_text(spec.read_text().replace(old, new))

    with Server("--spec", spec, "--watch") as server, Caller(server) as caller:
        assert_kinds(home, 255 - pixels, caller.detect("objects", encoded(pixels)))
        reply = caller.infer("objects_pixels", {"PIXELS": pixels[None]})
        assert_kinds(home, 255 - pixels, json.loads(reply.as_numpy("DETECTIONS")[0, 0]))
        assert reply.as_numpy("LABELLED").item() == 2

        server.after(edit("[dog, cat]", "[dgo]"), r'watched.yaml:\d+: .*did you mean "dog"')
        server.after(edit("[dgo]", "[sofa]"), "Reloaded")
        server.after(edit("max_items: 2", "labels: names.txt, input_size: 40"), "Reloaded")
        [item] = having(caller.detect("objects", encoded(pixels)), "kind")
        assert item["label"] == "sofa"
        assert item["attributes"]["kind"]["label"].startswith("new ")


@pytest.mark.slow
@pytest.mark.server
def test_resnet50_labels_real_detections_as_transformers_does(data, tmp_path):
    crops = "crops: {kind: {pipeline: kinds, max_crops: 5}}"
    (tmp_path / "pipelines.yaml").write_text(f"""
    pipelines:
      objects: {{task: detection, model: {data}/models/yolox_nano.onnx, {crops}}}
      masks: {{task: instance-segmentation, model: {data}/models/yolov8n-seg_int8.tflite, {crops}}}
      kinds: {{task: image-classification, model: microsoft/resnet-50, precision: fp32}}
    """)
    ours, cut = [], []
    with Server("--spec", tmp_path / "pipelines.yaml") as server, Caller(server) as caller:
        for path in sorted((data / "coco" / "images").glob("*.jpg"))[:10]:
            for model in ("objects", "masks"):
                chosen = having(caller.detect(model, path.read_bytes()), "kind")
                assert all(("mask" in item) == (model == "masks") for item in chosen)
                ours += [item["attributes"]["kind"] for item in chosen]
                cut += crops_of(np.asarray(opened(path)), chosen)
    logits = reference(tf.AutoModelForImageClassification, "microsoft/resnet-50", *cut).logits
    scores, class_ids = logits.softmax(1).max(1)
    difference = np.abs(scores.numpy() - [item["score"] for item in ours]).max()
    print(len(ours), "crops; largest difference:", difference)
    assert len(ours) > 20
    assert [item["class_id"] for item in ours] == class_ids.tolist()
    assert difference < 1e-3
