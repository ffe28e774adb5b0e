"""Published image models through a real Triton, against their own libraries' defaults."""

import numpy as np
import pytest
import timm
import torch
import transformers as tf
import yaml

from tests.support.kserve import Caller, column
from tests.support.server import Server
from tests.support.tiny_images import opened, timm_transform

pytestmark = pytest.mark.slow

CLASSIFIERS = {
    "resnet50": "microsoft/resnet-50",
    "resnet18": "timm/resnet18.a1_in1k",
    "vit": "google/vit-base-patch16-224",
}
DINOV2 = "facebook/dinov2-small"
# In BF16, which `auto` takes on some CPUs.
SCORE_TOLERANCE = 0.08


@pytest.fixture(scope="module")
def imagenet(data):
    return sorted((data / "imagenet").glob("*.jpg"))


@pytest.fixture(scope="module")
def real_server(tmp_path_factory, imagenet):
    pipelines = {n: {"task": "image-classification", "model": m} for n, m in CLASSIFIERS.items()}
    pipelines["dinov2"] = {"task": "image-embedding", "model": DINOV2}
    spec = tmp_path_factory.mktemp("real") / "pipelines.yaml"
    spec.write_text(yaml.safe_dump({"pipelines": pipelines}))
    with Server("--spec", spec) as running:
        yield running


def ask(server, model, paths):
    with Caller(server) as caller:
        return caller.infer(model, {"IMAGE": column(*(path.read_bytes() for path in paths))})


def assert_same_best(reply, scores):
    """Each picture's class is the reference's best, or as good, and has the reference's score."""
    theirs = scores[np.arange(len(scores)), reply.as_numpy("CLASS_ID")[:, 0]]
    print("largest difference:", np.abs(reply.as_numpy("SCORE")[:, 0] - theirs).max())
    np.testing.assert_allclose(theirs, scores.max(1), atol=SCORE_TOLERANCE)
    np.testing.assert_allclose(reply.as_numpy("SCORE")[:, 0], theirs, atol=SCORE_TOLERANCE)


@torch.no_grad()
def by_transformers(auto_class, name, paths):
    inputs = tf.AutoImageProcessor.from_pretrained(name)(list(map(opened, paths)))
    return auto_class.from_pretrained(name)(torch.stack(inputs["pixel_values"]))


def test_resnet50_is_within_one_photo_of_transformers(real_server, imagenet):
    reply = ask(real_server, "resnet50", imagenet)

    right = (reply.as_numpy("CLASS_ID")[:, 0] == [int(path.stem) for path in imagenet]).sum()
    print("right:", right)
    assert abs(right - 39) <= 1
    theirs = by_transformers(tf.AutoModelForImageClassification, CLASSIFIERS["resnet50"], imagenet)
    assert_same_best(reply, theirs.logits.softmax(1).numpy())


def test_vit_gives_transformers_scores(real_server, imagenet):
    paths = imagenet[::4]
    theirs = by_transformers(tf.AutoModelForImageClassification, CLASSIFIERS["vit"], paths)
    assert_same_best(ask(real_server, "vit", paths), theirs.logits.softmax(1).numpy())


@torch.no_grad()
def test_resnet18_gives_timms_scores(real_server, imagenet):
    network = timm.create_model(f"hf-hub:{CLASSIFIERS['resnet18']}", pretrained=True).eval()
    transform = timm_transform(network.pretrained_cfg)
    logits = network(torch.stack([transform(opened(path)) for path in imagenet]))
    assert_same_best(ask(real_server, "resnet18", imagenet), logits.softmax(1).numpy())


def test_dinov2_gives_transformers_embeddings(real_server, imagenet):
    paths = imagenet[::2]
    ours = torch.tensor(ask(real_server, "dinov2", paths).as_numpy("EMBEDDING"))

    theirs = by_transformers(tf.AutoModel, DINOV2, paths).pooler_output

    print("least cosine:", torch.cosine_similarity(ours, theirs).min().item())
    assert torch.cosine_similarity(ours, theirs).min() > 0.995
    torch.testing.assert_close(ours.norm(dim=1), theirs.norm(dim=1), rtol=0.02, atol=0)
