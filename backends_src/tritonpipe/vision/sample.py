"""The photo that detectors are tried on.

It shows the astronaut Eileen Collins. It is NASA's and in the public domain, by way of
scikit-image's `astronaut.png`.
"""

from pathlib import Path

import numpy as np
from PIL import Image

from tritonpipe.vision.framing import Picture, Size

SAMPLE_PATH = Path(__file__).with_name("sample.jpg")


def sample_picture() -> Picture:
    with Image.open(SAMPLE_PATH) as image:
        return Picture(np.array(image.convert("RGB")), Size(image.height, image.width))
