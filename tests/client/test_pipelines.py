"""Which pipeline a call goes to, against a stand-in for the server."""

import numpy as np
import pytest

from tritonpipe import Client, InvalidInput, ServerError

DETECTOR = {"inputs": [{"name": "IMAGE"}], "outputs": [{"name": "DETECTIONS"}]}
CLASSIFIER = {"inputs": [{"name": "TEXT"}, {"name": "TEXT_PAIR"}], "outputs": [{"name": "RESULT"}]}
STAGE = {"inputs": [{"name": "IMAGE"}], "outputs": [{"name": "picture"}]}


class Called(Exception):
    """Carries the name of the model that a request went to."""


class StandIn:
    def __init__(self, models):
        self.models, self.questions = models, 0

    async def statistics(self):
        self.questions += 1
        if self.models is None:
            raise ServerError("Not Found")
        return [{"name": name} for name in self.models]

    async def metadata(self, name):
        self.questions += 1
        if name not in (self.models or ()):
            raise ServerError(f"unknown model {name}")
        return self.models[name]

    async def infer(self, model, *request):
        raise Called(model)


@pytest.fixture
def serving(monkeypatch):
    def client_of(models, url="grpc://127.0.0.1:1"):
        server = StandIn(models)
        monkeypatch.setattr("tritonpipe.client.client._transport", lambda *settings: server)
        return Client(url), server

    return client_of


def called(call, *arguments, **options):
    with pytest.raises(Called) as caught:
        list(call(*arguments, **options))
    return str(caught.value)


def test_every_method_takes_the_only_pipeline_of_its_kind(serving):
    client, server = serving({"yolo": DETECTOR, "yolo_preprocess": STAGE, "stars": CLASSIFIER})
    assert called(client.detect, b"file") == "yolo"
    assert called(client.classify, "text") == "stars"
    asked = server.questions
    assert called(client.detect, np.zeros((1, 1, 3), np.uint8)) == "yolo_pixels"
    assert called(client.detect_many, [b"file"]) == "yolo"
    assert called(client.classify_many, ["text"]) == "stars"
    assert server.questions == asked


@pytest.mark.parametrize(
    ("models", "url", "model", "chosen"),
    [
        ({"a": DETECTOR, "objects": DETECTOR}, "grpc://127.0.0.1:1/", None, "objects"),
        ({"a": DETECTOR, "objects": CLASSIFIER}, "grpc://127.0.0.1:1", None, "a"),
        ({"a": DETECTOR, "objects": DETECTOR}, "grpc://127.0.0.1:1/a/", None, "a"),
        ({"a": DETECTOR, "b": DETECTOR}, "grpc://127.0.0.1:1/a", "b", "b"),
        ({"a": DETECTOR}, "http://127.0.0.1:1/prefix", None, "a"),
        (None, "http://127.0.0.1:1", None, "objects"),
    ],
)
def test_the_order_of_choice(serving, models, url, model, chosen):
    client, _ = serving(models, url)
    assert called(client.detect, b"file", model=model) == chosen


@pytest.mark.parametrize(
    ("models", "message"),
    [({"a": DETECTOR, "b": DETECTOR}, "one of a, b with model="), ({}, "no detection pipeline")],
)
def test_no_pipeline_is_guessed(serving, models, message):
    with pytest.raises(ServerError, match=message):
        serving(models)[0].detect(b"file")


def test_a_grpc_url_holds_no_more_than_a_name():
    with pytest.raises(InvalidInput, match="grpc://HOST:PORT/NAME"):
        Client("grpc://127.0.0.1:1/models/a")


def on_pictures(*outputs):
    return {"inputs": [{"name": "IMAGE"}], "outputs": [{"name": name} for name in outputs]}


def test_an_embedding_that_a_custom_step_adds_makes_no_embedder(serving):
    client, _ = serving(
        {
            "boxes": on_pictures("DETECTIONS", "EMBEDDING"),
            "breeds": on_pictures("RESULT", "EMBEDDING"),
            "looks": on_pictures("EMBEDDING"),
            "stars": CLASSIFIER,
        }
    )
    assert called(client.detect, b"file") == "boxes"
    assert called(client.classify, "text") == "stars"
    assert called(client.classify_image, b"file") == "breeds"
    assert called(client.embed_image_many, [np.zeros((1, 1, 3), np.uint8)]) == "looks_pixels"
