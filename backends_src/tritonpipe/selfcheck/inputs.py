"""The pictures and texts that the networks are checked on."""

import io
from functools import cache

from PIL import Image

from tritonpipe.vision.sample import SAMPLE_PATH

SENTENCES = (
    "Maria Lopez found the film warm and funny, and so did all of Madrid.",
    "The plot is thin.",
    "Nobody at Siemens expected much, but the second half is not bad at all.",
    "It is long, and only partly worth the trip to Boston.",
    "After two dull hours in a cold cinema in Oslo, with a broken seat and a story that went "
    "nowhere, even Anna Berg of the Red Cross wanted her money back.",
    "Peter thinks it is fine, more or less.",
)

# Width and height. The last is a thin strip, which fits none of DETR's usual input sizes.
_SIZES = ((640, 480), (480, 640), (640, 427), (500, 500), (1360, 20))


@cache
def pictures() -> tuple[bytes, ...]:
    """JPEG files, each a different part of the bundled photo."""
    photo = Image.open(SAMPLE_PATH).convert("RGB")
    files = []
    for number, size in enumerate(_SIZES):
        left, right = (photo.width * edge for edge in (number / 20, 1 - number / 40))
        view = photo.resize(size, box=(left, 0, right, photo.height))
        view = view.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if number % 2 else view
        view.save(file := io.BytesIO(), "JPEG", quality=90)
        files.append(file.getvalue())
    return tuple(files)
