import io
import struct
import zlib

import numpy as np
from PIL import Image

from tritonpipe.samples import sample_photos


def encoded(pixels, format="PNG", **options):
    image = pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)
    if format == "HEIF":
        import pillow_heif

        pillow_heif.register_heif_opener()
    buffer = io.BytesIO()
    image.save(buffer, format, **options)
    return buffer.getvalue()


def noise(height, width, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)


def rgb(path):
    return np.asarray(Image.open(path).convert("RGB"))


def png_claiming(height, width):
    """A tiny file whose header says that it has this size."""
    data = encoded(noise(1, 1))
    header = b"IHDR" + struct.pack(">II", width, height) + data[24:29]
    return data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]


COFFEE, CAT, _ = sample_photos()
