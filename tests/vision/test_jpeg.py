import io
import re

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from tests.support.pictures import encoded, noise
from tritonpipe.errors import InvalidInput
from tritonpipe.vision.decode import EncodedImage
from tritonpipe.vision.framing import Framing, Size

PHOTO = Image.fromarray(noise(45, 70))
PLAIN = encoded(PHOTO, "JPEG")
TURNED = b'<x:xmpmeta><rdf:Description tiff:Orientation="6"/></x:xmpmeta>'


def in_pillow(file):
    return np.asarray(Image.open(io.BytesIO(file)).convert("RGB"))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"subsampling": 0},
        {"comment": "a", "icc_profile": bytes(99)},
        {"restart_marker_rows": 1},
    ],
)
def test_a_plain_file_comes_out_as_in_pillow(options):
    file = encoded(PHOTO, "JPEG", **options)
    assert np.array_equal(EncodedImage(file).decode().pixels, in_pillow(file))


@pytest.mark.parametrize(("side", "halved"), [(15, True), (16, False)])
def test_a_plain_file_is_decoded_small_where_there_is_room(side, halved):
    found = EncodedImage(PLAIN).decode(Framing("stretch", Size(side, side), antialias=False))
    sampled = cv2.resize(in_pillow(PLAIN), (side, side))
    assert (found.source, np.array_equal(found.pixels, sampled)) == ((45, 70), not halved)


@given(st.integers(2, PLAIN.index(b"\xff\xda") + 12), st.integers(0, 255))
def test_a_damaged_header_is_refused_or_gives_the_size_that_was_checked(position, value):
    try:
        image = EncodedImage(PLAIN[:position] + bytes([value]) + PLAIN[position + 1 :])
        assert image.decode().pixels.shape == (*image.stored, 3)
    except InvalidInput as error:
        assert "image" in str(error)


KINDS = {
    "baseline": encoded(PHOTO, "JPEG"),
    "grey": encoded(PHOTO.convert("L"), "JPEG"),
    "cmyk": encoded(PHOTO.convert("CMYK"), "JPEG"),
    "flat": encoded(Image.new("RGB", (70, 45), "red"), "JPEG", optimize=True),
    "restarts": encoded(PHOTO, "JPEG", restart_marker_blocks=1),
    "progressive": encoded(PHOTO, "JPEG", progressive=True),
    "progressive restarts": encoded(PHOTO, "JPEG", progressive=True, restart_marker_rows=1),
    "turned": encoded(PHOTO, "JPEG", xmp=TURNED),
    "thumbnail": encoded(PHOTO, "JPEG", comment=PLAIN),
}


@pytest.mark.parametrize("framing", [None, Framing("stretch", Size(10, 10), antialias=True)])
@pytest.mark.parametrize("lost", [1, 2])
@pytest.mark.parametrize("kind", KINDS)
def test_a_file_that_lacks_only_its_end_marker_is_read_whole(kind, lost, framing):
    whole, cut = (EncodedImage(file).decode(framing) for file in (KINDS[kind], KINDS[kind][:-lost]))
    assert np.array_equal(cut.pixels, whole.pixels)


@pytest.mark.parametrize("kind", KINDS)
def test_a_file_that_lacks_more_is_refused(kind):
    file = KINDS[kind]
    # The cuts that look most like an end are those at a marker: between scans, or at a restart.
    markers = [found.start() for found in re.finditer(rb"\xff[\xc4\xd0-\xd7\xda]", file)]
    cuts = {place + offset for place in markers for offset in (0, 1, 2)}
    for cut in cuts | {*range(len(file) - 20, len(file) - 3), *range(3, len(file) - 3, 97)}:
        with pytest.raises(InvalidInput, match="truncated"):
            EncodedImage(file[:cut]).decode()
