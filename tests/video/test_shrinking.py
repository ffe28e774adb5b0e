"""The network sees the same picture whether the client or the preprocess stage shrinks it."""

import numpy as np
import pytest

from tritonpipe import InvalidInput, ServerError
from tritonpipe.stages.preprocess import Preprocess
from tritonpipe.stages.stage import Context, Request
from tritonpipe.video.detector import FrameDetector
from tritonpipe.vision.framing import Framing, Size

FRAMINGS = [
    Framing("stretch", Size(300, 300), antialias=False),
    Framing("stretch", Size(640, 640), antialias=True),
    Framing("letterbox", Size(640, 640), antialias=False),
    Framing("letterbox", Size(416, 416), antialias=False, centred=False),
    Framing("shortest-side", Size(800, 1333), antialias=True),
]
SIZES = [Size(1080, 1920), Size(1281, 719), Size(200, 2001), Size(641, 301), Size(48, 64)]


def answer(stage, request):
    [reply] = stage.run([stage.prepare(request)])
    return reply


class StageClient:
    """Calls the stage itself, and keeps what it would pass to the network."""

    def __init__(self, stage):
        self.stage = stage

    def infer(self, model, inputs, parameters=None, outputs=()):
        given = {name: value for name, value in (parameters or {}).items() if value is not None}
        self.sent, self.passed_on = inputs["PIXELS"][0], answer(self.stage, Request(inputs, given))
        nothing = '{"width": 0, "height": 0, "detections": []}'
        return self.passed_on | {"DETECTIONS": np.array([[nothing]])}


@pytest.fixture
def stage(monkeypatch, tmp_path, request):
    card = type("Card", (), {"framing": getattr(request, "param", FRAMINGS[0])})
    monkeypatch.setattr("tritonpipe.stages.preprocess.describe_detector", lambda *given: card)
    monkeypatch.setattr("PIL.Image.MAX_IMAGE_PIXELS", None)  # Put back after the stage's change.
    return Preprocess(Context(tmp_path, {"model": "any"}))


@pytest.mark.parametrize("size", SIZES, ids=str)
@pytest.mark.parametrize("stage", FRAMINGS, indirect=True)
def test_the_client_shrinks_exactly_as_the_stage_does(stage, size):
    pixels = np.random.default_rng(1).integers(0, 256, (*size, 3), np.uint8)
    alone = answer(stage, Request({"PIXELS": pixels[None]}))
    client = StageClient(stage)
    FrameDetector(client, "objects", {}, size)(pixels)
    assert all(np.array_equal(client.passed_on[name], alone[name]) for name in alone)
    assert list(client.sent.shape[:2]) == alone["picture_size"][0].tolist()


def test_whole_frames_go_to_a_server_that_does_not_say_what_it_needs(stage):
    class Otherwise(StageClient):
        def infer(self, model, *request, **keys):
            if model.endswith("_preprocess"):
                raise ServerError("unknown model")
            return super().infer(model, *request, **keys)

    client = Otherwise(stage)
    FrameDetector(client, "objects", {}, Size(400, 500))(np.zeros((400, 500, 3), np.uint8))
    assert client.sent.shape == (400, 500, 3)


@pytest.mark.parametrize("value", ["1920", "0x10", "-4x4", "99999x99999", 7, "9" * 30 + "x1"])
def test_a_bad_source_size_is_refused_by_name(stage, value):
    request = Request({"PIXELS": np.zeros((1, 4, 4, 3), np.uint8)}, {"source_size": value})
    with pytest.raises(InvalidInput, match="parameter source_size: "):
        answer(stage, request)
