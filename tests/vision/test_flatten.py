"""A large image is converted in strips, and gives the pixels of converting it whole."""

import subprocess
import sys

import cv2
import numpy as np
import pytest
from PIL import Image

from tests.support.pictures import encoded, noise
from tritonpipe.errors import InvalidInput
from tritonpipe.vision import decode, flatten
from tritonpipe.vision.decode import EncodedImage
from tritonpipe.vision.framing import Framing, Size


def files(height, width):
    colour = noise(height, width)
    rgba = Image.fromarray(np.dstack([colour, noise(height, width, 1)[..., 0]]))
    palette, exif = Image.fromarray(colour).quantize(8), Image.Exif()
    exif[274] = 6
    deep = colour[..., 0].astype(np.uint16) * 257
    return {
        "RGBA": encoded(rgba, exif=exif),
        "LA": encoded(rgba.convert("LA")),
        "palette": encoded(palette, transparency=bytes(range(0, 256, 32))),
        "colour key": encoded(colour // 128, transparency=(1, 0, 1)),
        "16-bit": encoded(deep, transparency=int(deep[0, 0])),
        "1-bit": encoded(rgba.convert("1")),
        "GIF": encoded(palette, "GIF", transparency=2),
        "TIFF": encoded(rgba, "TIFF", exif=exif),
        "float TIFF": encoded(deep.astype(np.float32) / 65535, "TIFF"),
        "CMYK JPEG": encoded(rgba.convert("CMYK"), "JPEG"),
        "lossless WebP": encoded(rgba, "WEBP", lossless=True, method=0, exif=exif),
        "lossy WebP": encoded(rgba, "WEBP", method=0),
        "opaque WebP": encoded(colour, "WEBP", method=0),
        "animated WebP": encoded(rgba, "WEBP", method=0, save_all=True, append_images=[palette]),
    }


@pytest.fixture
def strips(monkeypatch):
    def use():
        monkeypatch.setattr(decode, "_WHOLE_PIXELS", 0)
        monkeypatch.setattr(flatten, "_STRIP_PIXELS", 900)

    return use


@pytest.mark.parametrize("shape", [(120, 160), (401, 50), (30, 1000)])
def test_strips_change_no_pixel(shape, strips):
    sizes = [Size(60, 80), Size(17, 23), Size(3, 2000), Size(2000, 11)]
    framings = [None, *(Framing("stretch", s, a) for s in sizes for a in (True, False))]
    cases = [(name, file, f) for name, file in files(*shape).items() for f in framings]
    whole = [EncodedImage(file).decode(framing) for _, file, framing in cases]
    strips()
    for (name, file, framing), expected in zip(cases, whole, strict=True):
        found = EncodedImage(file).decode(framing)
        assert found.source == expected.source
        assert np.array_equal(found.pixels, expected.pixels), (name, framing)


def test_the_rows_that_opencv_samples_are_all_there():
    rng = np.random.default_rng(0)
    for height in rng.integers(2, 200_000, 30).tolist():
        pixels, size = noise(height, 2), Size(int(rng.integers(1, min(height, 900))), 2)
        expected = cv2.resize(pixels, size[::-1], interpolation=cv2.INTER_LINEAR)
        assert np.array_equal(flatten.sampled_in_strips(Image.fromarray(pixels), size), expected)


@pytest.mark.parametrize("format", ["PNG", "WEBP"])
def test_half_of_a_large_file_is_refused(format, strips):
    strips()
    file = encoded(noise(64, 64), format)
    with pytest.raises(InvalidInput, match="truncated"):
        EncodedImage(file[: len(file) // 2]).decode()


PEAK = """
import sys
from PIL import Image
from tritonpipe.vision.decode import EncodedImage
from tritonpipe.vision.framing import Framing, Size

Image.MAX_IMAGE_PIXELS = None
for antialias in (True, False):
    framing = Framing("stretch", Size(800, 800), antialias)
    EncodedImage(open(sys.argv[1], "rb").read()).decode(framing)
print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
"""


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["RGBA", "LA", "I;16"])
def test_the_largest_legal_png_takes_under_a_gigabyte(mode, tmp_path):
    Image.new(mode, (11_300, 11_300)).save(file := tmp_path / "huge.png", compress_level=1)
    assert int(subprocess.check_output([sys.executable, "-c", PEAK, file])) * 1024 < 10**9
