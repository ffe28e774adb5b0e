from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from tritonclient.utils import InferenceServerException

from tests.support.kserve import column, refused
from tests.support.pictures import CAT, encoded, noise, png_claiming

GOOD = encoded(noise(8, 64))
JPEG = encoded(noise(99, 99), "JPEG")


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        pytest.param(b"", "the image is empty", id="empty"),
        pytest.param(JPEG[: len(JPEG) // 2], "truncated", id="truncated"),
        pytest.param(b"<html>Not found</html>", "not an image", id="html"),
        pytest.param(b"hello there", "not an image", id="words"),
        pytest.param(png_claiming(40_000, 25_000), "25000x40000 pixels; the limit is", id="bomb"),
        pytest.param(JPEG + bytes(2**26), "larger than the limit of 67108864 bytes", id="huge"),
    ],
)
def test_a_bad_image_is_refused_with_its_index_and_cause(either, image, cause):
    with refused(rf"IMAGE\[1\]: .*{cause}"):
        either.infer("objects", {"IMAGE": column(GOOD, image)})


@pytest.mark.parametrize(
    ("model", "inputs", "cause"),
    [
        ("sentiment", {"TEXT": column("ok", b"caf\xe9")}, r"TEXT\[1\]: invalid UTF-8 at byte 3"),
        ("sentiment", {"TEXT": column("a" * (2**20 + 1))}, "the limit is 1048576"),
        ("sentiment", {"TEXT": column(*"a" * 257)}, "batch-size must be <= 256"),
        ("quick", {"IMAGE": column(*[GOOD] * 65)}, "batch-size must be <= 64"),
        ("quick", {"IMAGE": column(*[png_claiming(1500, 1500)] * 2)}, "4500000 pixels; the limit"),
        ("quick", {"IMAGE": column(*[GOOD + bytes(2**21)] * 2)}, "bytes; the limit is 4000000"),
        ("quick_pixels", {"PIXELS": np.zeros((1, 0, 5, 3), np.uint8)}, "the image is empty"),
    ],
)
def test_bad_text_and_input_past_a_limit_are_refused(either, model, inputs, cause):
    with refused(cause):
        either.infer(model, inputs)


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ({"score_threshold": 1.5}, "parameter score_threshold: expected less than or equal to 1"),
        ({"top_k": "many"}, "parameter top_k: expected a valid integer"),
        ({"score_treshold": "0.5"}, 'did you mean "score_threshold"'),
        ({"classes": "cat,dgo"}, 'parameter classes: unknown class "dgo"'),
    ],
)
def test_a_bad_parameter_is_refused(either, parameters, cause):
    with refused(cause):
        either.detect("quick", GOOD, **parameters)


@pytest.mark.parametrize(
    ("model", "name", "size"), [("objects", "IMAGE", 200 * 10**6), ("sentiment", "TEXT", 10**8)]
)
def test_a_huge_input_is_refused_for_its_size_and_the_server_lives(either, model, name, size):
    # The container's Triton refuses a long HTTP body itself, in its own words.
    with refused("limit|exceeds"):
        either.infer(model, {name: column(b"a" * size)})
    assert either.detect("quick", GOOD)["width"] == 64
    assert either.classify("sentiment", "Good")["labels"][0]["label"] == "POSITIVE"


def test_a_parameter_that_is_not_a_number_is_refused(triton):
    with refused("parameter"):
        triton.detect("quick", GOOD, score_threshold=float("nan"))


def statuses(calls):
    def status(call):
        try:
            return call() and "OK"
        except InferenceServerException as error:
            return error.status().removeprefix("StatusCode.")

    with ThreadPoolExecutor(len(calls)) as pool:
        return list(pool.map(status, calls))


def test_the_requests_batched_with_a_bad_one_succeed(triton):
    calls = [
        lambda: triton.detect("quick", GOOD),
        lambda: triton.detect("quick", b"junk!"),
        lambda: triton.detect("quick", GOOD, classes="unicorn"),
        lambda: triton.classify("sentiment", "long " * 5000),
        lambda: triton.classify("sentiment", b"\xff"),
    ]
    bad = "INVALID_ARGUMENT"
    assert statuses(calls * 8) == ["OK", bad, bad, "OK", bad] * 8


def test_a_full_queue_answers_unavailable_and_recovers(triton):
    slow = column(*[CAT.read_bytes()] * 2)
    flood = [lambda: triton.infer("quick", {"IMAGE": slow})] + [
        lambda: triton.detect("quick", GOOD)
    ] * 150
    assert set(statuses(flood)) == {"OK", "UNAVAILABLE"}
    assert triton.detect("quick", GOOD)["width"] == 64
