import base64
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from tests.support.pictures import encoded, noise
from tritonpipe.console import fields
from tritonpipe.console.fields import Entry, Kind, example, kinds_of
from tritonpipe.console.inputs import inputs_from
from tritonpipe.console.model import ServedModel
from tritonpipe.contract.settled import Settled
from tritonpipe.contract.tensors import DETECTIONS, Tensor
from tritonpipe.errors import ConfigError, InvalidInput

MODEL = ServedModel("model", (), ())
TENSORS = [
    (Tensor("prompt", "BYTES", (-1, 1)), Kind.TEXT),
    (Tensor("images", "BYTES", (2,)), Kind.TEXT),
    (Tensor("raw_image", "BYTES", (1,)), Kind.FILE),
    (Tensor("jpeg", "UINT8", (-1, -1)), Kind.FILE),
    (Tensor("INPUT", "UINT8", (-1, -1, -1, 3)), Kind.RGB),
    (Tensor("PIXELS_BGR", "UINT8", (-1, -1, 3)), Kind.BGR),
    (Tensor("data", "FP16", (1, 3, 224, 224)), Kind.UNIT),
    (Tensor("digits", "FP32", (-1, 1, 28, 28)), Kind.UNIT),
    (Tensor("features", "FP32", (-1, 16, 64)), Kind.NUMBERS),
    (Tensor("rotation", "FP64", (-1, 3, 3)), Kind.NUMBERS),
    (Tensor("ids", "INT64", (-1, -1)), Kind.NUMBERS),
    (Tensor("weights", "BF16", (2,)), Kind.NUMBERS),
    (Tensor("flag", "BOOL", ()), Kind.NUMBERS),
]


def array(datatype, dims, entry):
    [made] = inputs_from([Tensor("x", datatype, dims)], [entry])
    return made.array


@pytest.mark.parametrize(("tensor", "likeliest"), TENSORS, ids=[t.name for t, _ in TENSORS])
def test_an_input_offers_what_its_type_allows_and_each_example_fits_it(tensor, likeliest):
    kinds = kinds_of(tensor, MODEL, binary=True)
    assert kinds[0] is likeliest
    for kind in kinds:
        [made] = inputs_from([tensor], [example(tensor, MODEL, kind)])
        assert all(dim in (-1, n) for dim, n in zip(tensor.dims, made.array.shape, strict=True))


def test_pictures_go_as_base64_to_our_pipelines_and_to_servers_that_take_only_json():
    image = Tensor("IMAGE", "BYTES", (-1, 1))
    assert kinds_of(image, ServedModel("ours", (), (DETECTIONS,)), binary=True)[0] is Kind.BASE64
    assert kinds_of(image, MODEL, binary=False) == (Kind.BASE64, Kind.TEXT)


def test_examples_suit_the_task_and_do_without_the_sample_photos(monkeypatch):
    def missing():
        raise ConfigError("not installed")

    tensor = Tensor("x", "BYTES", (1,))
    assert "[MASK]" in example(tensor, ServedModel("m", (), (), task="fill-mask"), Kind.TEXT).text
    roberta = ServedModel("m", (), (), task="fill-mask", settled=Settled(mask_token="<mask>"))
    assert example(tensor, roberta, Kind.TEXT).text.endswith(" is <mask>.")
    monkeypatch.setattr(fields, "sample_photos", missing)
    assert example(tensor, MODEL, Kind.FILE) == Entry(Kind.FILE)


@pytest.mark.parametrize(
    ("datatype", "dims", "text", "expected"),
    [
        ("FP32", (-1, -1), "1.5, -2;3\r\n", [[1.5, -2, 3]]),
        ("INT32", (-1, 2), "1 2 3 4.0", [[1, 2], [3, 4]]),
        ("INT32", (-1, -1, -1), "[[1], [2]]", [[[1], [2]]]),
        ("INT8", (2, 2), "7", [[7, 7], [7, 7]]),
        ("UINT64", (-1,), str(2**64 - 1), [2**64 - 1]),
        ("BOOL", (3,), "True false 1", [True, False, True]),
        ("INT32", (-1, -1), "[]", [[]]),
    ],
)
def test_numbers_take_the_shape_of_their_input(datatype, dims, text, expected):
    assert array(datatype, dims, Entry(Kind.NUMBERS, text)).tolist() == expected


@pytest.mark.parametrize(
    ("datatype", "dims", "text", "problem"),
    [
        ("FP32", (1,), " ", "type some numbers"),
        ("FP32", (2,), "1 two", 'expected a number, got "two"'),
        ("FP32", (3,), "1 2", r"the shape \[3\] takes 3 numbers, got 2"),
        ("FP32", (-1, 2), "1 2 3", "a multiple of 2 numbers, got 3"),
        ("FP32", (-1, 2), "[[1, 2, 3]]", r"expected the shape \[-1, 2\], got \[1, 3\]"),
        ("FP32", (-1, -1), "[[1, 2], [3]]", "the lists differ in length"),
        ("FP32", (1,), "[1", "JSON lists"),
        ("FP32", (1,), "nan", "FP32 can't hold NaN"),
        ("FP16", (1,), "70000", "FP16 can't hold 70000"),
        ("UINT8", (1,), "256", "UINT8 can't hold 256"),
        ("INT32", (1,), "1.5", r"INT32 can't hold 1\.5"),
        ("FP8", (1,), "1", "can't send the type"),
    ],
)
def test_wrong_numbers_are_named_with_their_input(datatype, dims, text, problem):
    with pytest.raises(InvalidInput, match=f"^x: .*{problem}"):
        array(datatype, dims, Entry(Kind.NUMBERS, text))


@given(
    st.sampled_from(["FP16", "INT8", "UINT64", "BOOL"]),
    st.lists(st.integers(-1, 3), max_size=3).map(tuple),
    st.lists(st.sampled_from([*"[[]],, 019-.e", "null", "[1]", "[" * 40, "]" * 40])).map("".join),
)
def test_any_text_gives_a_tensor_that_fits_or_a_clear_error(datatype, dims, text):
    with suppress(InvalidInput):
        shape = array(datatype, dims, Entry(Kind.NUMBERS, text)).shape
        assert all(dim in (-1, size) for dim, size in zip(dims, shape, strict=True))


def test_a_text_is_one_element_unless_the_shape_needs_several():
    assert array("BYTES", (-1, 1), Entry(Kind.TEXT, "a\nb")).tolist() == [["a\nb"]]
    assert array("BYTES", (-1, 2), Entry(Kind.TEXT, "a\r\nb")).tolist() == [["a", "b"]]
    assert inputs_from([Tensor("x", "BYTES", (1,), optional=True)], [Entry(Kind.TEXT)]) == ()


def test_a_picture_is_sent_upright_in_the_form_that_was_chosen(tmp_path):
    pixels, file = noise(8, 12), tmp_path / "turned.png"
    exif = Image.Exif()
    exif[0x112] = 6
    file.write_bytes(data := encoded(np.rot90(pixels), exif=exif))

    def sent(datatype, dims, kind):
        return array(datatype, dims, Entry(kind, file=file))

    assert sent("BYTES", (-1, 1), Kind.FILE).tolist() == [[data]]
    assert base64.b64decode(sent("BYTES", (1,), Kind.BASE64)[0]) == data
    assert sent("UINT8", (-1,), Kind.FILE).tobytes() == data
    assert sent("UINT8", (-1, -1, -1, 3), Kind.RGB).tolist() == [pixels.tolist()]
    assert sent("UINT8", (-1, -1, 3), Kind.BGR)[2, 5].tolist() == pixels[2, 5].tolist()[::-1]
    assert sent("FP32", (3, 8, 12), Kind.UNIT)[1] == pytest.approx(pixels[..., 1] / 255)
    blue = (pixels[..., 2] / 255 - 0.406) / 0.225
    assert sent("FP32", (3, -1, -1), Kind.IMAGENET)[2] == pytest.approx(blue)
    assert sent("FP32", (-1, 1, 20, 30), Kind.UNIT).shape == (1, 1, 20, 30)
    file.write_text("no picture")
    with pytest.raises(InvalidInput, match="x: not an image"):
        sent("UINT8", (-1, -1, 3), Kind.RGB)
