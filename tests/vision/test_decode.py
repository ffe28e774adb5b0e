import base64
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image, ImageOps

from tests.support.pictures import encoded, noise
from tritonpipe.errors import InvalidInput
from tritonpipe.vision.decode import EncodedImage, file_bytes
from tritonpipe.vision.framing import Framing, Size


def decode(data, framing=None):
    return EncodedImage(file_bytes(data, 2**26)).decode(framing)


def turned(orientation):
    exif = Image.Exif()
    exif[274] = orientation
    return exif


@pytest.mark.parametrize("format", ["PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_is_applied_once(orientation, format):
    stored = Image.fromarray(noise(6, 10))
    data = encoded(stored, format, exif=turned(orientation), lossless=True)
    stored.getexif()[274] = orientation
    expected = np.asarray(ImageOps.exif_transpose(stored))
    picture = decode(data)
    assert picture.source == expected.shape[:2]
    assert np.array_equal(picture.pixels, expected)


@pytest.mark.parametrize("antialias", [True, False])
def test_a_large_turned_jpeg_decoded_small_matches_the_full_decode(antialias):
    smooth = Image.fromarray(noise(9, 12)).resize((2403, 1803), Image.Resampling.BICUBIC)
    data = encoded(smooth, "JPEG", quality=95, exif=turned(6))
    small = decode(data, Framing("stretch", Size(200, 100), antialias))
    expected = Image.fromarray(decode(data).pixels).resize((100, 200), Image.Resampling.BILINEAR)
    assert small.source == (2403, 1803)
    assert np.abs(small.pixels.astype(int) - expected).mean() < 1


def test_sixteen_bit_grey_is_scaled_not_clipped():
    data = encoded(np.array([[0, 257 * 100, 65535]], np.uint16))
    assert decode(data).pixels[0, :, 0].tolist() == [0, 100, 255]


def test_alpha_is_laid_over_white():
    data = encoded(np.array([[[200, 0, 0, 255], [200, 0, 0, 0], [0, 0, 0, 51]]], np.uint8))
    assert decode(data).pixels[0].tolist() == [[200, 0, 0], [255, 255, 255], [204, 204, 204]]


@pytest.mark.parametrize(
    "wrap",
    [
        base64.b64encode,
        base64.encodebytes,
        lambda data: base64.urlsafe_b64encode(data).rstrip(b"="),
        lambda data: b"data:image/png;base64," + base64.b64encode(data) + b"\r\n",
    ],
)
def test_base64_is_read_in_its_usual_forms(wrap):
    assert np.array_equal(decode(wrap(encoded(noise(20, 20)))).pixels, noise(20, 20))


@pytest.mark.parametrize("format", ["JPEG", "PNG", "GIF", "BMP", "TIFF", "WEBP", "AVIF", "HEIF"])
def test_half_a_file_is_refused(format):
    data = encoded(noise(64, 64), format)
    with pytest.raises(InvalidInput, match="truncated"):
        decode(data[: len(data) // 2])


def test_the_size_limit_counts_the_file_not_its_base64():
    data = encoded(noise(20, 20))
    assert file_bytes(base64.encodebytes(data), len(data)) == data
    for form in (data, base64.b64encode(data)):
        with pytest.raises(InvalidInput, match="larger than the limit"):
            file_bytes(form, len(data) - 1)


HEIF_ON_DEMAND = """
import sys
from pathlib import Path

sys.modules["pillow_heif"] = None  # Importing it now fails.
from tritonpipe import InvalidInput
from tritonpipe.vision.decode import EncodedImage

def show(name):
    try:
        print(EncodedImage(Path(name).read_bytes()).decode().pixels.shape)
    except InvalidInput as error:
        print(error)

for name in ("PPM", "AVIF", "HEIF"):
    show(name)
del sys.modules["pillow_heif"]
show("HEIF")
"""


def test_only_a_heif_file_needs_pillow_heif(tmp_path):
    for format in ("PPM", "AVIF", "HEIF"):
        (tmp_path / format).write_bytes(encoded(noise(64, 64), format))
    shown = subprocess.check_output([sys.executable, "-c", HEIF_ON_DEMAND], cwd=tmp_path, text=True)
    ppm, avif, without, with_it = shown.splitlines()
    assert ppm == avif == with_it == "(64, 64, 3)"
    assert "needs pillow-heif" in without


def test_threads_decode_at_once_and_leave_the_warning_filters_alone():
    formats = ("JPEG", "PNG", "GIF", "BMP", "TIFF", "WEBP", "AVIF", "HEIF")
    files = [encoded(noise(64, 64, seed), format) for seed, format in enumerate(formats)]
    expected = [decode(file).pixels for file in files]
    filters = list(warnings.filters)
    with ThreadPoolExecutor(8) as pool:
        found = [picture.pixels for picture in pool.map(decode, files * 20)]
    assert np.array_equal(found, expected * 20)
    assert warnings.filters == filters
