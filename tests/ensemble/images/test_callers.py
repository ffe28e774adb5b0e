"""The clients, the commands and the console on image pipelines, against transformers."""

import asyncio
import json
import shutil
import subprocess

import numpy as np
import pytest
import transformers as tf
from PIL import Image

from tests.support.pictures import CAT, COFFEE, rgb
from tests.support.server import tritonpipe
from tests.support.tiny_images import LABELS, opened, reference
from tritonpipe import AsyncClient, Client, InvalidInput
from tritonpipe.console.connection import ConnectionState
from tritonpipe.console.fields import Entry, kinds_of
from tritonpipe.console.form_state import FormState
from tritonpipe.console.snippets import FileStore
from tritonpipe.console.target import Target


@pytest.fixture(scope="module")
def scores(image_project):
    """Of the cat and the coffee."""
    model = tf.AutoModelForImageClassification, image_project / "resnet"
    return reference(*model, opened(CAT), opened(COFFEE)).logits.softmax(1).numpy()


@pytest.fixture(scope="module")
def vectors(image_project):
    model = tf.AutoModel, image_project / "dinov2"
    return reference(*model, opened(CAT), opened(COFFEE)).pooler_output.numpy()


@pytest.fixture(params=[0, 1], ids=["http", "grpc"])
def client(image_server, request):
    with Client(image_server.urls[request.param]) as connection:
        yield connection


@pytest.fixture
def command(image_server):
    return lambda *arguments: tritonpipe(*arguments, "--url", image_server.urls[1])


def folder_of(root, pictures):
    """None stands for a broken file."""
    for name, source in pictures.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(source.read_bytes() if source else b"\0broken")
    return root


def test_every_form_of_a_picture_gets_its_labels_and_its_vector(client, scores, vectors):
    best = np.argsort(-scores[0])[:2].tolist()
    with Image.open(CAT) as pillow:
        for form in (CAT, CAT.read_bytes(), rgb(CAT), pillow):
            result = client.classify_image(form, top_labels=2)
            assert [item.class_id for item in result.labels] == best
            assert (result.label, result.class_id) == (LABELS[best[0]], best[0])
            assert result.score == pytest.approx(scores[0].max(), abs=2e-3)
            np.testing.assert_allclose(client.embed_image(form).embedding, vectors[0], atol=0.02)


def test_a_batch_keeps_its_order_and_a_bad_picture_fails_alone(client, vectors):
    cat, bad, coffee = client.run("features", [CAT, b"\0broken", COFFEE])
    assert isinstance(bad, InvalidInput)
    np.testing.assert_allclose(np.stack([cat, coffee]), vectors, atol=0.02)
    lengths = [result.outputs["LENGTH"] for result in client.run("features", [CAT, COFFEE])]
    assert lengths == pytest.approx(np.linalg.norm(vectors, axis=1), rel=0.01)


def test_the_async_client_gives_the_same(image_server, scores, vectors):
    async def calls():
        async with AsyncClient(image_server.url) as client:
            labels = [result async for result in client.classify_image_many([CAT, COFFEE])]
            return labels, [result async for result in client.embed_image_many([CAT, COFFEE])]

    labels, embeddings = asyncio.run(calls())
    assert [result.score for result in labels] == pytest.approx(scores.max(axis=1), abs=2e-3)
    np.testing.assert_allclose(np.array(embeddings), vectors, atol=0.02)


@pytest.mark.parametrize(
    ("method", "item", "model", "advice"),
    [
        ("detect", CAT, "kinds", "not a detection pipeline; call it with classify_image"),
        ("classify", "a cat", "kinds", "not a text pipeline; call it with classify_image"),
        ("embed_image", CAT, "kinds", "not an image embedding pipeline; call it with classify_"),
        ("classify_image", rgb(CAT), "features", "features is an image embedding .* embed_image"),
    ],
)
def test_a_call_of_the_wrong_kind_is_told_the_right_one(client, method, item, model, advice):
    with pytest.raises(InvalidInput, match=advice):
        getattr(client, method)(item, model=model)


def test_a_combined_pipeline_answers_either_call(client, scores, vectors):
    assert client.classify_image(CAT, model="both").class_id == scores[0].argmax()
    np.testing.assert_allclose(client.embed_image(CAT, model="both"), vectors[0], atol=0.02)
    with pytest.raises(InvalidInput, match=r"IMAGE\[0\]"):
        client.embed_image(b"\0broken", model="both")


def test_classify_image_goes_on_past_a_broken_picture(command, tmp_path, scores):
    folder_of(tmp_path, {"a.png": None, "b.png": CAT})
    done = command("classify-image", tmp_path, "--top-labels=1", "--json")
    broken, cat = map(json.loads, done.stdout.splitlines())
    assert (done.returncode, sorted(broken)) == (1, ["error", "file"])
    assert [item["class_id"] for item in cat["labels"]] == [scores[0].argmax()]


def test_embed_image_prints_and_saves_the_same_vectors(command, tmp_path, vectors):
    done = command("embed-image", CAT, COFFEE, "--json", "--out", tmp_path / "new" / "out.npz")
    printed = [json.loads(line)["embedding"] for line in done.stdout.splitlines()]
    with np.load(tmp_path / "new" / "out.npz") as saved:
        assert saved["files"].tolist() == [str(CAT), str(COFFEE)]
        assert saved["embeddings"].tolist() == printed
    np.testing.assert_allclose(printed, vectors, atol=0.02)


def test_eval_counts_the_first_label_and_the_first_five(command, tmp_path, scores):
    first, second, *_, last = np.argsort(-scores[0])
    folder_of(tmp_path, {f"{class_id:03}.png": CAT for class_id in (first, second, last)})
    said = json.loads(command("eval", "--images", tmp_path, "--json").stdout)
    assert [said[key] for key in ("model", "total", "correct", "top5_correct")] == [
        "kinds",
        3,
        1,
        2,
    ]


def test_eval_of_an_embedder_finds_each_pictures_twin(command, tmp_path):
    pictures = {"a/1.png": CAT, "a/2.png": CAT, "b/1.png": COFFEE, "c/1.png": COFFEE}
    folder_of(tmp_path, pictures | {"b/2.png": None})
    done = command("eval", "--images", tmp_path, "--model=features")
    assert "100.00%: 2 of 2, in 3 classes" in done.stdout
    assert (done.returncode, "only 4 of the 5 pictures" in done.stderr) == (1, True)


def test_bench_takes_an_image_pipeline_where_there_is_no_detector(command):
    said = json.loads(command("bench", "--concurrency=1", "--seconds=0.2", "--json").stdout)
    assert (said["model"], said["errors"]) == ("kinds", 0)
    assert "kinds_classifier" in [stage["name"] for stage in said["stages"]]


def test_a_command_of_the_wrong_kind_is_told_the_right_one(command):
    done = command("detect", CAT, "--model=features")
    assert (done.returncode, done.stdout) == (1, "")
    assert "call it with `tritonpipe embed-image`" in done.stderr


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_the_console_draws_both_and_its_curl_command_works(image_server, tmp_path, scores, vectors):
    connection = ConnectionState(Target.at(image_server.url, image_server.metrics, None))
    connection = connection.choose("both", "")
    state = FormState(connection.model, FileStore(tmp_path))
    kind = kinds_of(connection.model.inputs[0], connection.model, binary=True)[0]
    state.run(connection, [Entry(kind, file=CAT)], state.start)

    drawn = state.drawing(state.start)
    assert drawn.count('class="bar"') == 5
    assert "<b>" not in drawn
    assert "The values of EMBEDDING" in drawn
    reply = json.loads(subprocess.check_output(["sh"], input=state.curl.encode()))
    outputs = {output["name"]: output["data"] for output in reply["outputs"]}
    assert outputs["CLASS_ID"] == [scores[0].argmax()]
    np.testing.assert_allclose(outputs["EMBEDDING"], vectors[0], atol=0.02)
