"""Image classification and embedding through a real Triton, against transformers."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import transformers as tf
from PIL import Image

from tests.support.kserve import Caller, column, refused
from tests.support.pictures import CAT, COFFEE, encoded, noise, png_claiming, rgb
from tests.support.tiny_images import LABELS, opened, reference

FILES = {"IMAGE": column(CAT.read_bytes(), COFFEE.read_bytes())}


@pytest.fixture
def caller(image_server):
    with Caller(image_server) as caller:
        yield caller


def true_scores(project, *images):
    logits = reference(tf.AutoModelForImageClassification, project / "resnet", *images).logits
    return logits.softmax(1).numpy()


def true_embeddings(project, *images):
    return reference(tf.AutoModel, project / "dinov2", *images).pooler_output.numpy()


@pytest.mark.parametrize("protocol", ["http", "grpc"])
def test_a_classifier_gives_transformers_labels(image_server, image_project, protocol):
    with Caller(image_server, protocol) as caller:
        reply = caller.infer("kinds", FILES, top_labels=3)

    for item, scores in enumerate(true_scores(image_project, opened(CAT), opened(COFFEE))):
        best = [
            {"label": LABELS[i], "score": pytest.approx(scores[i], abs=2e-3), "class_id": i}
            for i in np.argsort(-scores)[:3].tolist()
        ]
        assert json.loads(reply.as_numpy("RESULT")[item, 0]) == {"labels": best, "truncated": False}
        assert reply.as_numpy("LABEL")[item, 0].decode() == best[0]["label"]
        assert reply.as_numpy("SCORE")[item, 0] == best[0]["score"]
        assert reply.as_numpy("CLASS_ID")[item, 0] == best[0]["class_id"]


def test_an_embedder_gives_transformers_vectors_and_a_step_reads_them(caller, image_project):
    reply = caller.infer("features", FILES)

    expected = true_embeddings(image_project, opened(CAT), opened(COFFEE))
    np.testing.assert_allclose(reply.as_numpy("EMBEDDING"), expected, atol=0.02)
    lengths = np.linalg.norm(expected, axis=1, keepdims=True)
    np.testing.assert_allclose(reply.as_numpy("LENGTH"), lengths, rtol=0.01)


def test_pixels_get_the_same_answers(caller, image_project):
    pixels = {"PIXELS": rgb(CAT)[None]}

    score = caller.infer("kinds_pixels", pixels, ["SCORE"]).as_numpy("SCORE")
    embedding = caller.infer("features_pixels", pixels, ["EMBEDDING"]).as_numpy("EMBEDDING")

    assert score[0, 0] == pytest.approx(true_scores(image_project, opened(CAT)).max(), abs=1e-5)
    np.testing.assert_allclose(embedding, true_embeddings(image_project, opened(CAT)), atol=1e-4)


def test_a_combined_pipeline_gives_one_picture_to_both(caller):
    both = caller.infer("both", FILES)

    for member, output in (("kinds", "SCORE"), ("features", "EMBEDDING")):
        alone = caller.infer(member, FILES).as_numpy(output)
        np.testing.assert_allclose(both.as_numpy(output), alone, atol=1e-5)


def test_requests_of_all_shapes_at_once_get_their_own_answers(caller, image_project):
    shapes = [(1, 1), (1, 3000), (3000, 1), (20, 90), (90, 20), (64, 64)] * 3
    pictures = [noise(*shape, seed) for seed, shape in enumerate(shapes)]

    def ask(pixels):
        with refused("not an image"):
            caller.infer("features", {"IMAGE": column(b"\x00broken")})
        return caller.infer("features", {"IMAGE": column(encoded(pixels))}).as_numpy("EMBEDDING")

    with ThreadPoolExecutor(6) as pool:
        found = np.concatenate(list(pool.map(ask, pictures)))

    expected = true_embeddings(image_project, *map(Image.fromarray, pictures))
    np.testing.assert_allclose(found, expected, atol=0.02)


def test_bad_input_is_refused_with_its_cause(caller):
    with refused(r"IMAGE\[1\]: the image has 20000x20000 pixels"):
        caller.infer("kinds", {"IMAGE": column(CAT.read_bytes(), png_claiming(20000, 20000))})
    with refused('did you mean "top_labels"'):
        caller.infer("kinds", FILES, top_label=2)
    with refused("expected 48x48 pixels, got 9x8"):
        caller.infer("kinds_classifier", {"tritonpipe.crop": noise(8, 9)[None]})
    with refused("expected 6 scores, got 2"):
        caller.infer("kinds_labels", {"tritonpipe.class_scores": np.ones((1, 2), np.float32)})
