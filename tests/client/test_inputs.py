"""What a caller gives is sent whole, or refused."""

import io
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image

from tritonpipe import Client, InvalidInput
from tritonpipe.client.inputs import exact_array, image_inputs, text_inputs


@pytest.mark.parametrize(
    ("text", "sent"),
    [("ab", [b"ab"]), (["ab"], [b"ab"]), (("a", "b"), [b"a", b"b"]), (["a", "b"], [b"a", b"b"])],
)
def test_a_text_or_a_pair_is_sent(text, sent):
    assert [array.item() for array in text_inputs(text).values()] == sent


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (["a", "b", "c"], "got 3 texts; for several, use classify_many"),
        (("a",) * 9, "got 9 texts"),
        (np.array(["a", "b", "c"]), "got 3 texts"),
        ([], "got 0 texts"),
        ({"a", "b"}, "got set"),
        ({"text": "a"}, "got dict"),
        (b"ab", "got bytes"),
        (("a", None), "TEXT_PAIR: expected a str, got NoneType"),
        ([("a", "b"), ("c", "d")], "got tuple"),
    ],
)
def test_anything_else_is_refused(text, message):
    with pytest.raises(InvalidInput, match=message):
        text_inputs(text)


def test_several_pictures_are_not_one():
    with pytest.raises(InvalidInput, match="use detect_many"):
        image_inputs(["a.jpg", "b.jpg"])


@pytest.mark.parametrize("one", ["ab", b"ab", Path("a.jpg"), np.zeros((2, 2, 3), np.uint8)])
@pytest.mark.parametrize("method", ["detect", "classify"])
def test_one_item_is_not_several(method, one):
    with Client() as unconnected, pytest.raises(InvalidInput, match=f"or use {method}$"):
        getattr(unconnected, f"{method}_many")(one)


@pytest.mark.parametrize(
    ("name", "array", "sent"),
    [
        ("IMAGE", np.array([[b"P6 1 1 255 \0\0\0"]]), [b"P6 1 1 255 \0\0\0"]),
        ("blob", np.array([b"\0\0"]).reshape(1, 1), [b"\0\0"]),
        ("blob", np.array([b""]), [b""]),
        ("blob", np.array([b"a\0b", b"c"]), [b"a\0b", b"c"]),
        ("blob", np.array([b"long", b"a"])[1:], [b"a"]),
        ("TEXT", np.array([[b"hi"]], "S9"), [b"hi"]),
        ("TEXT", np.array([["é"], ["text"]]), ["é".encode(), b"text"]),
        ("blob", np.array([np.bytes_(b"a\0"), None], object)[:1], [b"a\0"]),
        ("blob", np.fromiter([bytearray(b"a\0"), "b"], object), [b"a\0", b"b"]),
    ],
)
def test_bytes_and_strings_are_sent_as_they_were_given(name, array, sent):
    exact = exact_array(name, array)
    assert (exact.shape, exact.ravel().tolist()) == (array.shape, sent)
    assert {type(item) for item in exact.flat} == {bytes}


def test_files_whose_lengths_are_lost_are_refused():
    with pytest.raises(InvalidInput, match=r"blob: .*dtype=object"):
        exact_array("blob", np.array([b"a\0b\0", b"c\0d\0\0"]))


def test_a_pillow_image_goes_as_its_file_would_show_upright_and_over_white():
    image = Image.new("RGBA", (2, 1))
    image.putpixel((0, 0), (255, 0, 0, 255))
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6  # A quarter turn clockwise.
    image.save(file := io.BytesIO(), "PNG", exif=exif)
    assert image_inputs(Image.open(file))["PIXELS"].tolist() == [[[[255, 0, 0]], [[255, 255, 255]]]]


@pytest.mark.parametrize("mode", ["I", "F"])
def test_a_pillow_image_with_no_known_white_is_refused(mode):
    with pytest.raises(InvalidInput, match="does not say which value is white"):
        image_inputs(Image.new(mode, (2, 2), 200))


def test_a_pillow_image_that_is_cut_short_is_bad_input():
    Image.linear_gradient("L").save(file := io.BytesIO(), "BMP")
    with pytest.raises(InvalidInput, match=r"can't read the Pillow image: .*truncated"):
        image_inputs(Image.open(io.BytesIO(file.getvalue()[:5000])))
