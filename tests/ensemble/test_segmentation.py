"""Instance segmentation through Triton, with a network whose masks are the colours that it sees."""

import io
import json
import re
import shutil
import warnings

import av
import numpy as np
import pytest
import torch
import yaml
from PIL import Image
from pycocotools import mask as coco

from tests.support import ROOT, planted
from tests.support.in_process import Pipeline, load_stages, probe_ahead
from tests.support.kserve import column, refused
from tests.support.pictures import encoded
from tests.support.server import Server, tritonpipe
from tritonpipe import Client, InvalidInput, TritonpipeError
from tritonpipe.console.views.boxes import read_boxes
from tritonpipe.console.views.scene import Scene
from tritonpipe.contract.results import to_json
from tritonpipe.repository.render import render
from tritonpipe.repository.spec_file import load_spec
from tritonpipe.repository.writing import write
from tritonpipe.stages.stage import Deferred, Request, execute
from tritonpipe.vision.drawing import colour

SIDE, CELLS = 320, 2100
NAMES = {0: "red", 1: "green", 2: "hollow"}


def segment(pixels):
    """YOLOv8-seg's outputs. The first three prototypes are red, green and a constant."""
    colours = pixels[:, :2] - pixels[:, 2:]
    cells = torch.nn.functional.avg_pool2d(colours, 4)
    prototypes = torch.cat([cells, torch.ones_like(cells).repeat(1, 15, 1, 1)], dim=1)
    red, green = (
        planted.Planted(lambda box, _: box)(torch.stack([colours[:, c], colours[:, c] * 0], dim=1))
        for c in (0, 1)
    )

    def candidate(box, scores, coefficients):
        values = torch.tensor([*scores, *coefficients, *[0.0] * 29])
        return torch.cat([box, torch.zeros_like(box[..., :1]) + values], dim=2)

    candidates = [
        candidate(red, (0.6, 0, 0), (0, 0, 1)),  # NMS drops it. Its mask would fill its box.
        candidate(red, (0.7, 0, 0), (2, 0, -1)),
        candidate(red, (0, 0, 0.8), (0, 0, -1)),  # Its mask is empty.
        candidate(green, (0, 0.9, 0), (0, 2, -1)),
    ]
    rows = torch.nn.functional.pad(torch.cat(candidates, dim=1), (0, 0, 0, CELLS - 4))
    return rows.transpose(1, 2), prototypes


def shapes(height, width):
    """A red L, and a green rectangle within the L's box. Gives pixels, and each one's mask."""
    y, x = np.ogrid[:height, :width]
    y, x = (y + 0.5) / height, (x + 0.5) / width
    red = (x > 0.1) & (x < 0.9) & (y > 0.1) & (y < 0.9) & ((x < 0.35) | (y > 0.7))
    green = (x > 0.5) & (x < 0.8) & (y > 0.2) & (y < 0.6)
    pixels = np.stack([red, green, np.zeros_like(red)], axis=2).astype(np.uint8) * 255
    return pixels, {"green": green, "red": red}


def assert_masks(found, expected):
    """A mask's cells are 4 pixels of the network's input, so its corners are a little round."""
    assert [item["label"] for item in found["detections"]] == list(expected)
    for item, inside in zip(found["detections"], expected.values(), strict=True):
        assert item["mask"]["size"] == [found["height"], found["width"]] == list(inside.shape)
        assert (coco.decode(item["mask"]) != inside).sum() < 0.03 * inside.sum()


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("segmentation")
    example, names = torch.zeros(1, 3, SIDE, SIDE), repr(NAMES)
    with warnings.catch_warnings(action="ignore"):
        network, outputs = planted.Calling(segment), ["output0", "output1"]
        planted.save_onnx(network, example, folder / "s.onnx", outputs, names=names, task="segment")
        boxes = planted.Planted(planted.yolov8)
        planted.save_onnx(boxes, example, folder / "boxes.onnx", ["output0"], names=names)
    return folder


@pytest.fixture(scope="module")
def server(home):
    example = ROOT / "examples" / "segmentation"
    shutil.copy(example / "specks.py", home)
    keys = yaml.safe_load((example / "pipelines.yaml").read_text())["pipelines"]["objects"]
    keys |= {"model": "s.onnx", "fastdeploy": ["yolov5", "ppdet"]}
    (home / "spec.yaml").write_text(yaml.safe_dump({"pipelines": {"objects": keys}}))
    write(render(load_spec(home / "spec.yaml")), home / "models")
    with warnings.catch_warnings(action="ignore"):
        probe_ahead(home / "models")
    with Server("--repo", home / "models") as running:
        yield running


def test_each_picture_of_a_request_gets_the_masks_of_its_own_boxes(triton):
    pictures = [shapes(320, 320), shapes(203, 701), (np.zeros((9, 9, 3), np.uint8), {})]
    pictures.append(shapes(1500, 1010))
    reply = triton.infer("objects", {"IMAGE": column(*(encoded(it) for it, _ in pictures))})
    for [text], (_, expected) in zip(reply.as_numpy("DETECTIONS"), pictures, strict=True):
        assert_masks(json.loads(text), expected)
    assert reply.as_numpy("COUNT")[:, 0].tolist() == [2, 2, 0, 2]


def test_a_rectangle_on_whole_cells_is_exact_but_for_its_corners(triton):
    pixels, _ = shapes(320, 320)
    pixels[..., 1], pixels[64:160, 160:240, 1] = 0, 255
    inside = pixels[..., 1] > 0
    # Near a corner the logit is 2ab - 1, where a and b go 5/8, 7/8, 1 from each side.
    inside[np.ix_([64, 159], [160, 239])] = False
    [found] = triton.detect("objects", encoded(pixels), classes="green")["detections"]
    assert np.array_equal(coco.decode(found["mask"]), inside)


def test_masks_are_of_the_upright_picture(triton):
    pixels, expected = shapes(240, 400)
    exif, file = Image.Exif(), io.BytesIO()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(pixels)).save(file, "PNG", exif=exif)
    assert_masks(triton.detect("objects", file.getvalue()), expected)


def test_masks_are_of_the_source_that_shrunk_pixels_stand_for(triton):
    pixels = {"PIXELS": shapes(180, 320)[0][None]}
    reply = triton.infer("objects_pixels", pixels, source_size="1920x1080")
    assert_masks(json.loads(reply.as_numpy("DETECTIONS")[0, 0]), shapes(1080, 1920)[1])


def test_the_examples_step_drops_small_masks_and_keeps_the_others(triton):
    pixels, expected = shapes(20, 30)
    assert expected["green"].sum() < 100 < expected["red"].sum()
    assert_masks(triton.detect("objects", encoded(pixels)), {"red": expected["red"]})


@pytest.mark.parametrize(
    ("model", "output"), [("yolov5", "detction_result"), ("ppdet", "DET_RESULT")]
)
def test_fastdeploys_masks_are_json_texts_of_each_boxs_pixels(triton, model, output):
    pixels, expected = shapes(240, 320)
    reply = triton.infer(model, {"INPUT": np.stack([pixels, pixels * 0])}).as_numpy(output)
    found, nothing = map(json.loads, reply.flat)
    assert (found["contain_masks"], found["label_ids"], nothing["masks"]) == (True, [1, 0], [])
    for text, box, inside in zip(found["masks"], found["boxes"], expected.values(), strict=True):
        mask, (x1, y1, x2, y2) = json.loads(text), map(round, box)
        assert mask["shape"] == [y2 - y1, x2 - x1]
        assert (np.reshape(mask["data"], mask["shape"]) != inside[y1:y2, x1:x2]).mean() < 0.01


def test_fastdeploys_masks_have_a_limit(triton):
    with refused("FastDeploy's JSON lists each; the limit is 33554432"):
        triton.infer("ppdet", {"INPUT": shapes(320, 320)[0][None]}, source_size="10000x10000")


@pytest.mark.parametrize(("model", "name"), [("objects_pixels", "PIXELS"), ("ppdet", "INPUT")])
def test_the_console_reads_masks_in_both_forms(triton, model, name):
    pixels, expected = shapes(240, 320)
    reply = triton.infer(model, {name: pixels[None]})
    outputs = {it.name: reply.as_numpy(it.name) for it in reply.get_response().outputs}
    for found, inside in zip(read_boxes(Scene(outputs, pixels)), expected.values(), strict=True):
        assert (found.mask.to_array() != inside).sum() < 0.01 * inside.sum()


def test_the_client_gives_arrays_and_detect_draws_them(server, tmp_path):
    pixels, expected = shapes(480, 640)
    (tmp_path / "in.png").write_bytes(encoded(pixels))
    with Client(server.url) as client:
        _, red = client.detect(tmp_path / "in.png").detections
    assert (red.mask.to_array() != expected["red"]).sum() < 0.01 * expected["red"].sum()

    done = tritonpipe(
        "detect", "in.png", "--out=out.png", "--json", "--url", server.url, cwd=tmp_path
    )
    assert_masks(json.loads(done.stdout), expected)
    drawn = np.asarray(Image.open(tmp_path / "out.png"))
    assert drawn[400, 300] == pytest.approx(np.add(colour(0), (255, 0, 0)) / 2, abs=0.5)
    assert drawn[310, 300].tolist() == [0, 0, 0]


def test_eval_gives_mask_ap_beside_box_ap(server, tmp_path):
    """Both true objects are their boxes. The red L fills under half of its box."""
    (tmp_path / "1.png").write_bytes(encoded(shapes(200, 300)[0]))
    true = [
        {"category_id": category, "bbox": [x, y, w, h], "image_id": 1}
        | {"segmentation": [[x, y, x + w, y, x + w, y + h, x, y + h]]}
        for category, (x, y, w, h) in enumerate([(30, 20, 240, 160), (150, 40, 90, 80)])
    ]
    content = {
        "images": [{"id": 1, "file_name": "1.png"}],
        "categories": [{"id": number, "name": name} for number, name in NAMES.items()],
        "annotations": true,
    }
    (tmp_path / "a.json").write_text(json.dumps(content))
    done = tritonpipe(
        "eval", "--annotations=a.json", "--images=.", "--url", server.url, cwd=tmp_path
    )
    assert re.search(r"boxes +1 +100\.0 .*\n *masks +1 +50\.0 ", done.stdout), done.stdout


def test_a_video_is_drawn_with_its_masks(server, tmp_path):
    pixels, expected = shapes(480, 640)
    with av.open(tmp_path / "in.mkv", "w") as file:
        stream = file.add_stream("ffv1", rate=10, width=640, height=480, pix_fmt="bgr0")
        for frame in (av.VideoFrame.from_ndarray(pixels), None):
            file.mux(stream.encode(frame))
    with Client(server.url) as client:
        [frame] = client.video(tmp_path / "in.mkv", out=tmp_path / "out.mp4")
    assert_masks(json.loads(to_json(frame.record())), expected)
    with av.open(tmp_path / "out.mp4") as file:
        drawn = next(file.decode(video=0)).to_ndarray(format="rgb24")
    assert drawn[400, 300] == pytest.approx(np.add(colour(0), (255, 0, 0)) / 2, abs=12)


def test_a_model_or_a_parser_without_masks_is_refused(home, tmp_path):
    keys = {"task": "instance-segmentation", "model": str(home / "boxes.onnx")}
    with pytest.raises(TritonpipeError, match="use task: detection"):
        load_stages(tmp_path, ["detector"], **keys)
    raw = {"head": "raw", "parser": "p.py:parse", "outputs": {"output0": {"dims": [7, CELLS]}}}
    with pytest.raises(TritonpipeError, match="a parser gives no masks"):
        load_stages(tmp_path, ["postprocess"], **keys, **raw)


@pytest.fixture(scope="module")
def pipeline(home):
    return Pipeline(home, home / "s.onnx", task="instance-segmentation")


def detector_outputs(pipeline, count=1):
    pictures = pipeline.preprocess(PIXELS=np.stack([shapes(60, 80)[0]] * count))
    return pipeline.detector(**pictures) | {"IMAGE_SIZE": pictures["IMAGE_SIZE"]}


def test_a_box_whose_mask_is_empty_is_dropped(pipeline):
    outputs = detector_outputs(pipeline)
    assert 2 in outputs["detection_classes"]
    assert pipeline.postprocess(**outputs)["CLASS_IDS"].tolist() == [[1, 0]]


def test_prototypes_that_do_not_fit_their_layout_are_refused(pipeline):
    outputs, name = detector_outputs(pipeline), "tritonpipe.prototypes"
    with pytest.raises(InvalidInput, match="does not fit the prototypes"):
        pipeline.postprocess(**outputs | {name: outputs[name][:, :-1]})


@pytest.mark.parametrize(("side", "deferred"), [(1000, False), (10_000, True)])
def test_many_large_masks_are_made_in_the_background(pipeline, side, deferred):
    outputs = detector_outputs(pipeline, 16) | {"IMAGE_SIZE": np.full((16, 2), side)}
    [result] = execute(pipeline.postprocess._stage, [Request(outputs, may_defer=True)], ())
    assert isinstance(result, Deferred if deferred else dict)
