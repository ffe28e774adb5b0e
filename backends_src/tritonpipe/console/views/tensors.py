"""The fallback view, which prints each output's raw values."""

import numpy as np
from tritonclient.utils import np_to_triton_dtype

from tritonpipe.console.json_text import shortened
from tritonpipe.console.markup import Html, joined, note, tag
from tritonpipe.console.views.scene import Scene
from tritonpipe.contract.tensors import Array

_MOST_NUMBERS = 200
_MOST_TEXTS = 50
_MOST_CHARACTERS = 4000


def draw_tensors(scene: Scene) -> Html:
    drawn = joined(_tensor(name, array) for name, array in scene.outputs.items())
    return drawn or note("The reply has no outputs.")


def _tensor(name: str, array: Array) -> Html:
    about = tag("small", f"{np_to_triton_dtype(array.dtype)} {list(array.shape)}")
    if array.dtype == object:
        lines = [_text(item) for item in array.flat[:_MOST_TEXTS]]
        if array.size > len(lines):
            lines.append(f"… and {array.size - len(lines)} more")
    else:
        lines = [np.array2string(array, 10_000, 6, True, ", ", threshold=_MOST_NUMBERS)]
    return joined([tag("h3", name, " ", about), tag("pre", "\n".join(lines))])


def _text(item: object) -> str:
    try:
        return shortened(item.decode() if isinstance(item, bytes) else str(item), _MOST_CHARACTERS)
    except UnicodeDecodeError as error:
        return f"{len(error.object):,} bytes that are not text: {error.object[:32].hex(' ')}"
