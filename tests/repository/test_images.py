"""The wiring of image classification and image embedding."""

import json

import numpy as np
import pytest
import transformers as tf
from PIL import ImageOps

from tests.support.in_process import load_stages
from tests.support.pictures import CAT
from tests.support.tiny_images import opened, reference, save_resnet
from tritonpipe.errors import ConfigError
from tritonpipe.repository.render import blueprints
from tritonpipe.repository.spec_file import load_spec

SPEC = """
pipelines:
  objects: {task: detection, model: a/b}
  kinds: {task: image-classification, model: a/b}
  breeds: {task: image-classification, model: a/b}
"""


def combined(tmp_path, members):
    (tmp_path / "pipelines.yaml").write_text(f"{SPEC}  both: {{combine: {members}}}")
    return blueprints(load_spec(tmp_path / "pipelines.yaml"))[-1]


def test_a_detector_and_a_classifier_share_one_picture(tmp_path):
    both = combined(tmp_path, "[objects, kinds]")
    assert [tensor.name for tensor in both.inputs] == ["IMAGE"]
    assert {"DETECTIONS", "RESULT"} <= {tensor.name for tensor in both.outputs}


def test_two_classifiers_cannot_be_combined(tmp_path):
    with pytest.raises(ConfigError, match="a tensor named IMAGE and one named LABEL"):
        combined(tmp_path, "[kinds, breeds]")


STEPS = """
from dataclasses import replace

def mirror(image):
    return image[:, ::-1]

def worst_first(result):
    return replace(result, labels=result.labels[::-1])
"""


def test_steps_replace_the_picture_and_the_result(tmp_path):
    (tmp_path / "steps.py").write_text(STEPS)
    folder = save_resnet(tmp_path / "model")
    keys = {"before": "steps.py:mirror", "after": "steps.py:worst_first", "precision": "fp32"}
    names = ["mirror", "preprocess", "classifier", "labels", "worst_first"]
    mirror, crop, network, labels, after = load_stages(
        tmp_path, names, task="image-classification", model="model", **keys
    )

    scores = network(**crop(IMAGE=mirror(IMAGE=[CAT.read_bytes()])["IMAGE"]))
    reply = after(RESULT=labels({"top_labels": 6}, **scores)["RESULT"])

    mirrored = ImageOps.mirror(opened(CAT))
    expected = reference(tf.AutoModelForImageClassification, folder, mirrored).logits.softmax(1)[0]
    found = [item["score"] for item in json.loads(reply["RESULT"][0, 0])["labels"]]
    np.testing.assert_allclose(found, expected.sort().values, atol=1e-5)
    assert reply["CLASS_ID"][0, 0] == expected.argmin()
