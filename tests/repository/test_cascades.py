"""What a spec's `crops` may say, and how it is wired."""

import warnings

import pytest
import torch

from tests.support import planted
from tritonpipe.errors import ConfigError
from tritonpipe.repository.cascades import check_crop_classes
from tritonpipe.repository.render import blueprints

OTHERS = """
kinds: {task: image-classification, model: a/b, max_items: 2}
words: {task: text-classification, model: a/b}
early: {task: image-embedding, model: a/b, before: {function: "m:blur", inputs: IMAGE}}
late: {task: image-classification, model: a/b, after: {function: "m:rename", inputs: RESULT}}
adding:
  task: image-embedding
  model: a/b
  after: {function: "m:norm", inputs: EMBEDDING, outputs: {NORM: FP32}}
"""


@pytest.fixture
def cascade(spec):
    """The entry is on line 7."""
    detector = "objects:\n  task: detection\n  model: a/b\n  crops:\n    "
    return lambda entry: spec(detector + entry + OTHERS)


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("breed: kind", 'crops.breed: unknown pipeline "kind"; did you mean "kinds"'),
        ("breed: words", "image-embedding pipeline, but words is text-classification"),
        ("breed: objects", "but objects is detection"),
        ("breed: early", "early's custom step m:blur"),
        ("breed: late", "late's custom step m:rename"),
        ("breed: {classes: dog}", "crops.breed.pipeline: is required"),
        ("breed: {pipeline: kinds, margins: 1}", 'unknown key "margins"; did you mean "margin"'),
        ("breed: {pipeline: kinds, max_crops: 0}", "crops.breed.max_crops: expected"),
        ("a b: kinds", "crops.a b: expected ASCII letters"),
    ],
)
def test_a_mistake_is_named_with_its_line(cascade, entry, message):
    with pytest.raises(ConfigError, match=f"pipelines.yaml:7: .*{message}"):
        cascade(entry)


def test_a_step_that_only_adds_an_output_is_no_obstacle(cascade):
    models = {model.name: model.config for model in blueprints(cascade("look: adding"))}
    steps = (models.get("objects_steps") or models["objects"]).ensemble_scheduling.step
    called = [step.model_name for step in steps][3:]
    assert called == ["objects_crops", "adding_embedder", "objects_attributes"]


def test_the_shared_network_takes_the_detectors_requests_and_its_own_pipeline_no_more(cascade):
    sizes = {m.name: m.config.max_batch_size for m in blueprints(cascade("breed: kinds"))}
    assert (sizes["kinds_classifier"], sizes["kinds"]) == (64, 2)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("classes", "message"),
    [(80, 'unknown class "dgo"; did you mean "dog"'), (3, '"cat".*has no labels, so set labels')],
)
def test_class_names_are_cocos_only_for_a_yolox_with_80_classes(spec, tmp_path, classes, message):
    def network(pixels):
        return torch.nn.functional.pad(planted.yolox_network()(pixels), (0, classes - 3))

    with warnings.catch_warnings(action="ignore"):
        example = torch.zeros(1, 3, 416, 416)
        planted.save_onnx(planted.Calling(network), example, tmp_path / "x.onnx", ["output"])
    entry = "objects:\n  task: detection\n  model: x.onnx\n  crops:\n    breed:\n"
    loaded = spec(entry + "      pipeline: kinds\n      classes: [cat, dgo]" + OTHERS)
    with pytest.raises(ConfigError, match=f"pipelines.yaml:9: crops.breed.classes: .*{message}"):
        check_crop_classes(loaded)
