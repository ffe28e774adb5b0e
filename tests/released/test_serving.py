"""The released repository, and the released spec, on a real Triton with today's code."""

import json
import re
import shutil
import warnings
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
import urllib3

from tests.support import planted
from tests.support.kserve import Caller, assert_detections, column, refused
from tests.support.pictures import encoded
from tests.support.planted import CLASS_ID, SCORE
from tests.support.server import Server
from tests.support.tiny_texts import WORDS, save_text_model
from tritonpipe.testing import load_stage

RELEASED = Path(__file__).parent / "abc1beb"
BOX = (20, 40, 120, 200)
RED = planted.red_rectangle(240, 320, BOX)
# `parsed` feeds the network BGR, so the network finds a blue rectangle there.
BLUE = RED[..., ::-1].copy()


def close(value):
    return pytest.approx(value, abs=1e-4)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """A copy of the fixture, with the models that it names."""
    folder = shutil.copytree(RELEASED, tmp_path_factory.mktemp("released") / "project")
    network, example = planted.Planted(planted.yolo_e2e), torch.zeros(1, 3, 320, 320)
    names = repr(dict(enumerate(planted.LABELS)))
    with warnings.catch_warnings(action="ignore"):
        planted.save_onnx(network, example, folder / "rows.onnx", ["rows"], names=names)
    save_text_model(folder / "sentiment", id2label={0: "NEGATIVE", 1: "POSITIVE"})
    tags = dict(enumerate(["O", "B-PER", "I-PER", "B-LOC"]))
    save_text_model(folder / "people", "TokenClassification", id2label=tags)
    save_text_model(folder / "gaps", "MaskedLM")
    return folder


@pytest.fixture(scope="module", params=["repo", pytest.param("spec", marks=pytest.mark.slow)])
def released_server(request, project):
    source = project / {"repo": "model_repository", "spec": "pipelines.yaml"}[request.param]
    with Server(f"--{request.param}", source) as server:
        yield server


@pytest.fixture(scope="module")
def triton(released_server):
    with Caller(released_server) as caller:
        yield caller


def reference(project, task, model, **options):
    return transformers.pipeline(task, str(project / model), device="cpu", **options)


@pytest.mark.parametrize(
    ("model", "inputs", "label"),
    [
        ("objects", {"IMAGE": column(encoded(RED))}, "red"),
        ("objects_pixels", {"PIXELS": RED[None]}, "red"),
        ("parsed", {"IMAGE": column(encoded(BLUE))}, "blue"),
        ("parsed_pixels", {"PIXELS": BLUE[None]}, "blue"),
    ],
)
def test_a_detector_finds_the_planted_box(triton, model, inputs, label):
    reply = triton.infer(model, inputs).as_numpy
    box = pytest.approx(BOX, abs=0.1)
    assert json.loads(reply("DETECTIONS").item()) == {
        "width": 320,
        "height": 240,
        "detections": [{"label": label, "class_id": CLASS_ID, "score": close(SCORE), "box": box}],
    }
    assert reply("BOXES").tolist() == [[box]]
    assert reply("SCORES").tolist() == [[close(SCORE)]]
    assert (reply("CLASS_IDS").tolist(), reply("COUNT").tolist()) == ([[CLASS_ID]], [[1]])


@pytest.mark.parametrize(
    ("parameters", "count"),
    [
        ({"score_threshold": 0.8}, 0),
        ({"score_threshold": 0.7}, 2),
        ({"score_threshold": 0.7, "class_agnostic": True}, 1),
        ({"iou_threshold": 1}, 2),
        ({"iou_threshold": 1, "top_k": 1}, 1),
        ({"min_width": 101}, 0),
        ({"min_height": 161}, 0),
        ({"classes": "nothing"}, 0),
    ],
)
def test_request_parameters_filter_the_parsers_boxes(triton, parameters, count):
    assert len(triton.detect("parsed", encoded(BLUE), **parameters)["detections"]) == count


def test_boxes_are_scaled_to_the_source_size(triton):
    reply = triton.infer("parsed_pixels", {"PIXELS": BLUE[None]}, source_size="640x480")
    assert reply.as_numpy("BOXES")[0, 0] == pytest.approx(np.multiply(BOX, 2), abs=0.1)


def test_raw_outputs_are_in_pixels_of_the_letterboxed_input(triton):
    rows = triton.infer("parsed_raw", {"IMAGE": column(encoded(BLUE))}).as_numpy("rows")
    assert rows.shape == (1, 300, 6)
    assert rows[0, 0] == pytest.approx([20, 80, 120, 240, SCORE, CLASS_ID], abs=0.1)


def test_postprocess_takes_the_four_ssd_layers(triton):
    layers = {
        "num_detections": np.float32([[1]]),
        "detection_scores": np.float32([[0.9]]),
        "detection_classes": np.float32([[2]]),
        "detection_boxes": np.float32([[[0.1, 0.2, 0.5, 0.6]]]),
    }
    reply = triton.infer("objects_postprocess", layers | {"IMAGE_SIZE": np.int32([[100, 200]])})
    found = json.loads(reply.as_numpy("DETECTIONS").item())
    assert_detections(found, [(0.9, 2, (40, 10, 120, 50))], pixels=0.1)


@pytest.mark.parametrize(
    ("model", "output", "shape"),
    [("yolov5", "detction_result", (2, 1)), ("ppdet", "DET_RESULT", (2,))],
)
def test_fastdeploys_names_give_its_json(triton, model, output, shape):
    results = triton.infer(model, {"INPUT": np.stack([RED, RED])}).as_numpy(output)
    assert results.shape == shape
    assert json.loads(results.flat[1]) == {
        "boxes": [pytest.approx(BOX, abs=0.1)],
        "scores": [close(SCORE)],
        "label_ids": [CLASS_ID],
        "masks": [],
        "contain_masks": False,
    }


def test_an_after_step_adds_its_outputs(triton):
    reply = triton.infer("objects", {"IMAGE": column(encoded(RED))}).as_numpy
    assert reply("AREAS").tolist() == [[pytest.approx(2 * 100 * 160, rel=1e-3)]]
    assert reply("WIDTH").tolist() == [[320]]


@pytest.mark.parametrize("pair", [None, "bad bad"])
def test_labels_are_those_of_transformers_for_the_cleaned_text(triton, project, pair):
    classify = reference(project, "text-classification", "sentiment", top_k=None)
    [labels] = classify([{"text": "good film", "text_pair": pair}])
    inputs = {"TEXT": column("go#od #film")} | ({"TEXT_PAIR": column(pair)} if pair else {})
    reply = triton.infer("sentiment", inputs).as_numpy
    assert json.loads(reply("RESULT").item()) == {
        "labels": [{"label": item["label"], "score": close(item["score"])} for item in labels],
        "truncated": False,
    }
    assert reply("LABEL").item().decode() == labels[0]["label"]
    assert reply("SCORE").item() == close(labels[0]["score"])


def test_a_step_can_refuse_its_request(triton):
    with refused("steps.py:clean: there is no text"):
        triton.classify("sentiment", "###")


def test_stages_are_counted_under_their_pipelines_and_name_their_networks(released_server):
    page = urllib3.request("GET", released_server.metrics).data.decode()
    counted = set(re.findall(r'total\{outcome="ok",pipeline="(\w+)",stage="(\w+)"', page))
    stages = [path.parents[1].name for path in RELEASED.glob("model_repository/*/1/model.py")]
    assert counted == {(stage.partition("_")[0], stage) for stage in stages}
    networks = re.findall(r'network_instances\{.*pipeline="(\w+)".*revision="sha256:', page)
    assert sorted(networks) == ["gaps", "objects", "parsed", "people", "sentiment"]


def test_windows_need_a_repository_that_is_rendered_again(triton, request):
    if request.node.callspec.params["released_server"] == "repo":
        with refused("long_text: window needs a newer model repository; render it again"):
            triton.classify("people", "good", long_text="window")
    else:
        assert not triton.classify("people", "!" * 600, long_text="window")["truncated"]


def test_entities_are_those_of_transformers(triton, project):
    text = "good film bad film good"
    entities = reference(project, "ner", "people", aggregation_strategy="first")(text)
    assert entities
    assert triton.classify("people", text) == {
        "entities": [
            {
                "label": entity["entity_group"],
                "score": close(entity["score"]),
                "text": text[entity["start"] : entity["end"]],
                "start": entity["start"],
                "end": entity["end"],
            }
            for entity in entities
        ],
        "truncated": False,
    }


def test_fillers_are_those_of_transformers(triton, project):
    text = "[MASK] film bad [MASK]"
    masks = reference(project, "fill-mask", "gaps", top_k=3)(text)
    found = triton.classify("gaps", text, top_labels=3)
    assert found == {
        "masks": [
            [
                {"token": f["token_str"], "token_id": f["token"], "score": close(f["score"])}
                for f in mask
            ]
            for mask in masks
        ],
        "truncated": False,
    }


def test_a_long_text_is_truncated_unless_the_request_forbids_it(triton):
    assert triton.classify("sentiment", "good " * 600)["truncated"]
    with refused("TEXT"):
        triton.classify("sentiment", "good " * 600, truncate=False)


@pytest.mark.parametrize(
    ("pipeline", "kind"),
    [
        ("sentiment", "SequenceClassification"),
        ("people", "TokenClassification"),
        ("gaps", "MaskedLM"),
    ],
)
def test_token_ids_give_the_logits_of_transformers(triton, project, pipeline, kind):
    ids = np.int64([[WORDS.index(word) for word in ("[CLS]", "good", "[MASK]", "[SEP]")]])
    model = getattr(transformers, f"AutoModelFor{kind}").from_pretrained(project / pipeline)
    logits = model(torch.from_numpy(ids)).logits.detach().numpy()
    inputs = {"token_ids": ids, "attention_mask": np.ones_like(ids)}
    reply = triton.infer(f"{pipeline}_classifier", inputs).as_numpy
    assert reply("predictions") == close(logits)
    if logits.ndim == 3:
        assert reply("tokens").tolist() == logits.argmax(2).tolist()


def test_a_combined_pipeline_gives_the_outputs_of_its_members(triton):
    image, text = {"IMAGE": column(encoded(RED))}, {"TEXT": column("#good film")}
    combined = triton.infer("analyze", image | text)
    for member in (triton.infer("objects", image), triton.infer("sentiment", text)):
        for name in (output.name for output in member.get_response().outputs):
            assert combined.as_numpy(name).tolist() == member.as_numpy(name).tolist()


@pytest.mark.parametrize("source", ["model_repository", "pipelines.yaml"])
def test_a_released_step_loads_in_a_unit_test(project, source):
    clean = load_stage("sentiment_clean", project / source)
    assert clean(TEXT=["#good"])["TEXT"].tolist() == [[b"good"]]
